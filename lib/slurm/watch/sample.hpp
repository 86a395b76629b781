#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/nic.hpp"
#include "node/counters.hpp"

// What the nodes of a job report. A figure that is not known is absent, never zero.
namespace rdma_probe::watch {

// Slurm's own messages and other background traffic stay under this.
inline constexpr double idle_gbps = 0.001;

struct EventCount {
  std::uint64_t count = 0;
  bool at_least = false;  // a counter fell or is stuck at its maximum, so there may have been more
  RDMA_PROBE_FIELDS(count, at_least)
};

// All TCP connections from one NIC to one address.
struct TcpFlow {
  std::string peer_address;
  std::uint64_t packets = 0;  // with data, resent ones included
  std::uint64_t lost_packets = 0;
  bool stalled = false;  // nothing gets through, and TCP has backed off too far to lose many more
  RDMA_PROBE_FIELDS(peer_address, packets, lost_packets, stalled)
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
  RDMA_PROBE_FIELDS(device, port, kind, model_id, was_active, is_active, span_s, send_gbps, receive_gbps, packets,
                    errors, retries, pause_frames, counters, notes, addresses, flows)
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

struct JobSample {
  std::string job;
  double interval_s = 0;
  std::vector<NodeSample> nodes;
  std::vector<AbsentNode> absent_nodes;
};

}  // namespace rdma_probe::watch
