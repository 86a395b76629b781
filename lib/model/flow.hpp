#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/fields.hpp"

namespace rdma_probe {
inline namespace model {

// What Ethernet switches choose a flow's path by, beside its two addresses. InfiniBand, EFA and rdma_cm have none.
struct FlowLabels {
  std::vector<std::uint16_t> labels;  // per queue pair its flow label, or per TCP stream its source port
  std::uint16_t listener_port = 0;    // of the TCP streams
  RDMA_PROBE_FIELDS(labels, listener_port)
};

// A short burst of full-size packets, both ways at once, on one flow.
struct Burst {
  double gbps = 0;  // each way, start-up included, so only good for comparing flows; 0 where it stalled
  std::uint32_t packets = 0;
  std::uint32_t resent_packets = 0;  // only TCP counts them for each flow
  std::optional<double> forth_gbps;  // over TCP, at which its first half reached the server
  RDMA_PROBE_FIELDS(gbps, packets, resent_packets, forth_gbps)
};

// One flow of a sweep.
struct FlowResult {
  std::uint16_t label = 0;
  bool opened = false;  // a small packet was answered
  std::vector<Burst> bursts;
  std::optional<int> path_mtu_bytes;  // where TCP had to use less than the interface's
  std::optional<double> delay_us;     // its least round trip, which only a queue that never empties can raise
  // The routers that answered a trace from the client, and from the server. One that did not is an empty text.
  std::optional<std::vector<std::string>> hops;
  std::optional<std::vector<std::string>> hops_back;
  RDMA_PROBE_FIELDS(label, opened, bursts, path_mtu_bytes, delay_us, hops, hops_back)
};

// Of the poor flows of a sweep, so many are repeated.
inline constexpr std::size_t most_repeated_flows = 3;
// Bursts behind so long a queue take seconds, and it outlasts the wait for a flow to open or to move.
inline constexpr double long_queue_us = 50e3;

// Tries several flows between two NICs, one after another.
struct Sweep {
  std::uint16_t flow_count = 0;  // 0 in a measurement that is no sweep
  std::uint8_t packets = 0;      // that a burst has at least, each way; with none the flows are only opened
  std::uint8_t suspects = 0;     // so many of the first flows did badly before
  bool traces = false;
  RDMA_PROBE_FIELDS(flow_count, packets, suspects, traces)
};

}  // namespace model
}  // namespace rdma_probe
