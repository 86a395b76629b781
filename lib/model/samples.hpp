#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/fields.hpp"

// What an agent tells the coordinator while the traffic runs. The nodes' clocks may differ, so each time is counted
// from something that both see.
namespace rdma_probe {
inline namespace model {

inline constexpr double sample_s = 0.1;

// When a flow of a soak runs, counted from the arrival of its task. It connects before that.
struct Window {
  double start_s = 0;
  double end_s = 0;
  std::optional<std::uint32_t> messages_in_flight;  // fixed where flows share a link, so that they compete evenly
  RDMA_PROBE_FIELDS(start_s, end_s, messages_in_flight)
};

// What one flow delivered in successive samples.
struct Samples {
  double start_s = 0;  // since the arrival of its task
  // Absent where the measuring thread was kept from running, which says nothing about the link.
  std::vector<std::optional<std::uint64_t>> bytes;
  std::uint64_t step_bytes = 0;  // the most that the count may rise by at once on a healthy link
  RDMA_PROBE_FIELDS(start_s, bytes, step_bytes)
};

// What has changed at one port since the agent last looked.
struct PortNews {
  std::uint32_t nic = 0;
  double span_s = 0;  // since that look
  bool went_down = false;
  bool is_down = false;
  std::map<std::string, std::uint64_t> counters;  // of errors, retries and congestion, that moved
  RDMA_PROBE_FIELDS(nic, span_s, went_down, is_down, counters)
};

}  // namespace model
}  // namespace rdma_probe
