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
// Without those that count damage which was done on another link, or by the sender.
CounterValues own_error_counters(const CounterSnapshot& snapshot);

struct ErrorRise {
  std::string counter;
  std::uint64_t count = 0;
  Duration within{};
};
// A good link has an error now and then, so each counter has an hourly allowance. `backlog` is what earlier rises have
// left to be worked off at that rate. The port is at fault when a rise takes it over one hour's worth.
std::optional<HealthFault> excess_errors(const Nic& nic, const ErrorRise& rise, double& backlog);
// For a fixed count between two runs instead.
std::optional<HealthFault> errors_over(const Nic& nic, const ErrorRise& rise, std::uint64_t tolerated);

// One line that fits a drain reason.
std::string drain_reason(const std::vector<HealthFault>& faults);

}  // namespace rdma_probe::node
