#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "node/counters.hpp"
#include "node/selection.hpp"

namespace rdma_probe::node {

// Nothing is expected unless the administrator says so.
struct HealthExpectations {
  std::optional<unsigned> ports;  // at least this many are active and meet the rest; other ports then do not matter
  std::optional<double> rate_gbps;
  bool full_pcie = false;  // as fast and wide as the card can do
  std::optional<double> pcie_gtps;
  std::optional<int> pcie_width;
};

struct HealthFault {
  std::string code;  // "missing", "port-count", "port-state", "rate", "bond", "pcie", "errors", "memlock"
  std::optional<std::string> device;
  std::optional<int> port;
  std::string reason;
  RDMA_PROBE_FIELDS(code, device, port, reason)
};

std::vector<HealthFault> unmet_expectations(const PortSelection& selection, const HealthExpectations& expected);
std::vector<HealthFault> narrow_gpu_links(const std::vector<Gpu>& gpus);

// The error counters of active ports, by port_name.
using ErrorCounts = std::map<std::string, CounterValues>;
CounterValues error_counters(const CounterSnapshot& snapshot);
// Those that rose by more than `tolerated`. A counter that is new or fell, or a port that was not active, is no fault.
std::vector<HealthFault> risen_errors(const Nic& nic, const CounterValues& now, const ErrorCounts& before,
                                      std::uint64_t tolerated);

// One line that fits a drain reason.
std::string drain_reason(const std::vector<HealthFault>& faults);

}  // namespace rdma_probe::node
