#pragma once

// A stand-in for libibverbs, its providers and the cards behind them. It is preloaded, and takes its devices from a
// made-up /sys/class/infiniband. It has no thread: a request is carried out when its sender polls.

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "fabric.hpp"

namespace verbs_standin {

constexpr std::uint32_t srd_max_send_bytes = 8928;

struct Device : ibv_device {
  std::map<int, PortTraits> ports;  // by number, without those that are disabled for good

  const PortTraits& first_port() const { return ports.begin()->second; }
  // The first word of a file of a port.
  std::string attribute(int port, const std::string& file) const;
  std::optional<ibv_gid> gid(int port, int index) const;
};

struct AddressHandle : ibv_ah {
  ibv_ah_attr route;
};

// A run of equal requests, of which only the last may be signalled.
struct Request {
  ibv_wr_opcode opcode = IBV_WR_SEND;
  ibv_sge local{};
  bool is_inline = false;
  std::uint64_t remote_address = 0;
  std::uint32_t rkey = 0;
  std::uint64_t compare_or_add = 0, swap = 0;
  bool operator==(const Request& other) const;

  std::uint64_t id = 0;
  bool signalled = false;
  std::uint32_t count = 1;
  ibv_wc_status status = IBV_WC_SUCCESS;
  Nanoseconds posted = 0;
  std::optional<Nanoseconds> due;
};

struct QueuePair : ibv_qp_ex {
  SharedPair* shared = nullptr;
  ibv_qp_cap capacity{};
  ibv_ah_attr route{};
  int port_number = 1;
  std::optional<std::uint32_t> asked_ece;
  std::uint32_t peer_number = 0;
  Nanoseconds give_up_ns = 0;
  std::vector<Request> batch;  // between ibv_wr_start and ibv_wr_complete
  std::deque<Request> sends;
  std::uint32_t sends_taken = 0;
  std::uint32_t receives_polled = 0;
  double wire_free_ns = 0;
  std::array<std::uint64_t, 3> last_copy{};

  const PortTraits& port() const { return shared->port; }
};

struct CompletionQueue : ibv_cq {
  std::vector<QueuePair*> pairs;
  bool found_empty = false;
};

inline const Device& device_of(const ibv_context* context) { return *static_cast<Device*>(context->device); }
inline QueuePair& pair_of(ibv_qp* pair) { return *static_cast<QueuePair*>(reinterpret_cast<ibv_qp_ex*>(pair)); }

ibv_qp* create_pair(ibv_context* context, ibv_qp_init_attr_ex* wish);
int post_sends(ibv_qp* pair, ibv_send_wr* request, ibv_send_wr** refused);
int post_receives(ibv_qp* pair, ibv_recv_wr* request, ibv_recv_wr** refused);
int poll_completions(ibv_cq* queue, int most, ibv_wc* completions);
// Whether the two ports are cabled to one network and alive, whatever their queue pairs ask for.
bool ports_meet(const SharedPair& own, const SharedPair& peer);

}  // namespace verbs_standin
