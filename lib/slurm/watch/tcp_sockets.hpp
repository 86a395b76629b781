#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/deadline.hpp"
#include "watch/sample.hpp"

// An interface's counters know nothing of packets that were lost beyond it. Each TCP socket counts its own.
namespace rdma_probe::watch {

struct TcpSocket {
  std::string local_address;
  std::string peer_address;
  // The kernel's counts are 32 bits wide, and wrap.
  std::uint32_t data_packets = 0;
  std::uint32_t resent_packets = 0;
  std::uint32_t needless_packets = 0;  // resent although they had only been late
  int timeouts_in_a_row = 0;           // of an established connection
  std::uint64_t bytes = 0;             // delivered, in both directions
  double queue_s = 0;
};
// By the kernel's cookie, which no later socket has again.
using TcpSockets = std::map<std::uint64_t, TcpSocket>;

// The connections of this network namespace, as `ss -ti` shows them to any user. Absent where the kernel does not tell.
std::optional<TcpSockets> read_tcp_sockets(Deadline deadline);
struct TcpListener {
  std::string address;
  std::uint16_t port = 0;
  std::uint32_t uid = 0;
  std::uint32_t inode = 0;
};
std::vector<TcpListener> read_tcp_listeners(Deadline deadline);

// What was sent from these addresses between two readings. A connection that closed meanwhile is not counted.
std::vector<TcpFlow> flows_from(const std::vector<std::string>& addresses, const TcpSockets& before,
                                const TcpSockets& after);

}  // namespace rdma_probe::watch
