#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <optional>
#include <string>

#include "base/descriptor.hpp"
#include "base/fields.hpp"

namespace rdma_probe {
inline namespace base {

struct PortRange {
  std::uint16_t first = 0;
  std::uint16_t last = 0;
  RDMA_PROBE_FIELDS(first, last)
};

// "60001-60100", or one port. Throws UsageError.
PortRange parse_port_range(std::string_view text);

// A numeric IPv4 or IPv6 address and a port. No name is ever looked up.
class SocketAddress {
 public:
  // `interface` gives a link-local address its scope.
  SocketAddress(const std::string& ip, std::uint16_t port, const std::string& interface = "");

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage_); }
  socklen_t size() const;
  int family() const { return storage_.ss_family; }
  void set_port(std::uint16_t port);

 private:
  sockaddr_storage storage_{};
};

// Non-blocking, without Nagle's delay, and tied to `interface` if one is given and the kernel allows it.
Descriptor make_tcp_socket(int family, const std::string& interface = "");
// Listens on a free port of the range, or on any port. "::" takes IPv4 connections too.
Descriptor listen_on(SocketAddress address, const std::optional<PortRange>& ports, const std::string& interface = "");
// Empty when no connection is waiting.
Descriptor accept_connection(const Descriptor& listener);
std::uint16_t local_port(const Descriptor& socket);
// Whether send() may yet succeed after this errno value: a kernel that is short of memory has not lost the connection.
bool is_passing_send_error(int code);
// 0, or an errno value, which is ETIMEDOUT at the deadline.
int connect_socket(const Descriptor& socket, SocketAddress peer, Deadline deadline);

}  // namespace base
}  // namespace rdma_probe
