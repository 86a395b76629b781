#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/nic.hpp"
#include "node/counters.hpp"
#include "watch/nccl_status.hpp"

// What the nodes of a job report. A figure that is not known is absent, never zero.
namespace rdma_probe::watch {

// Slurm's own messages and other background traffic stay under this.
inline constexpr double idle_gbps = 0.001;
// Fewer errors or losses than this say nothing of a rate.
inline constexpr std::uint64_t fewest_telling_events = 10;

struct EventCount {
  std::uint64_t count = 0;
  bool at_least = false;  // a counter fell or is stuck at its maximum, so there may have been more
  RDMA_PROBE_FIELDS(count, at_least)
};

// All TCP connections from one NIC to one address.
struct TcpFlow {
  std::string peer_address;
  std::uint64_t packets = 0;  // with data, resent ones included, of the connections that delivered anything
  std::uint64_t lost_packets = 0;
  bool stalled = false;     // nothing gets through, and TCP has backed off too far to lose many more
  std::uint64_t bytes = 0;  // delivered, in both directions
  double queue_s = 0;       // how much longer a round trip takes than it can
  bool timed_out = false;   // a connection ended the interval without an answer, so the link may have died meanwhile
  RDMA_PROBE_FIELDS(peer_address, packets, lost_packets, stalled, bytes, queue_s, timed_out)
};

struct NicSample {
  std::string device;
  int port = 1;
  NicKind kind = NicKind::other;
  std::uint32_t model_id = 0;
  bool was_active = true;
  bool is_active = true;
  double span_s = 0;
  std::optional<double> send_gbps;
  std::optional<double> receive_gbps;
  std::optional<std::uint64_t> packets;  // sent and received
  std::optional<EventCount> errors;
  std::optional<EventCount> retries;  // of an RDMA port; those of TCP follow from the flows of all nodes
  std::optional<EventCount> pause_frames;
  node::CounterValues counters;  // how far those of errors, retries and congestion moved, if they did
  std::vector<std::string> notes;
  std::vector<std::string> addresses;  // of a plain interface
  std::optional<std::vector<TcpFlow>> flows;
  std::string netdev;  // of an RDMA port
  RDMA_PROBE_FIELDS(device, port, kind, model_id, was_active, is_active, span_s, send_gbps, receive_gbps, packets,
                    errors, retries, pause_frames, counters, notes, addresses, flows, netdev)

  bool is_rdma() const { return kind != NicKind::ethernet; }
  // Both directions together.
  std::optional<double> gbps() const {
    return send_gbps && receive_gbps ? std::optional(*send_gbps + *receive_gbps) : std::nullopt;
  }
};

struct NodeSample {
  std::string node;
  std::vector<NicSample> nics;
};

struct AbsentNode {
  std::string node;
  std::string reason;
  RDMA_PROBE_FIELDS(node, reason)
};

// The ends of a check are indexes into the job's NICs, counted node by node.
struct ReachCheck {
  std::size_t from = 0;
  std::size_t to = 0;
  bool reached = false;
};

// Our own traffic from one NIC to another, on top of the job's.
struct Burst {
  std::size_t from = 0;
  std::size_t to = 0;
  std::uint32_t round = 0;
  std::optional<double> own_gbps;      // absent if it did not get through
  std::array<double, 2> port_gbps{};   // the most that the sender's port sent and the receiver's received, in all
  std::optional<std::string> trouble;  // why it may not have filled the link
};

// The NICs of one rail that should be equally fast.
struct BurstGroup {
  std::vector<std::size_t> nics;
  double line_gbps = 0;  // 0 where they need not reach it
  std::vector<Burst> bursts;
};

struct JobSample {
  std::string job;
  double interval_s = 0;
  std::vector<NodeSample> nodes;
  std::vector<AbsentNode> absent_nodes;
  std::vector<ReachCheck> reach_checks;
  std::vector<BurstGroup> burst_groups;
  std::optional<NcclStatus> nccl;  // absent where no node has the status port
};

}  // namespace rdma_probe::watch
