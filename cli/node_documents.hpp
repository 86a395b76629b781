#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/json_writer.hpp"
#include "node/affinity.hpp"
#include "node/health.hpp"

// What --json prints, and the file that `check` keeps between runs.

namespace rdma_probe::commands {

// The raw figures are totals, or over an interval how far they moved.
struct CounterEntry {
  std::uint64_t value = 0;
  std::optional<double> rate_per_s;
  node::CounterValues ports;
  RDMA_PROBE_FIELDS(value, rate_per_s, ports)
};

struct CountersDocument {
  std::string schema = "rdma-probe-counters/1";
  std::optional<double> interval_s;
  std::map<std::string, CounterEntry> counters;
  std::vector<std::string> absent;
  RDMA_PROBE_FIELDS(schema, interval_s, counters, absent)
};

struct NicPlace {
  std::string name;
  std::string state;
  std::optional<std::string> pci;
  std::optional<int> numa_node;
  std::optional<int> package;
  RDMA_PROBE_FIELDS(name, state, pci, numa_node, package)
};

struct GpuPlace {
  std::string pci;
  std::vector<std::string> nics;
  std::optional<PciDistance> distance;
  std::vector<std::string> nearest;
  std::optional<std::string> model;
  std::optional<int> partition;
  std::optional<int> numa_node;
  std::optional<int> package;
  std::map<std::string, PciDistance> distances;
  RDMA_PROBE_FIELDS(pci, nics, distance, nearest, model, partition, numa_node, package, distances)
};

struct AffinityDocument {
  std::string schema = "rdma-probe-affinity/1";
  std::vector<GpuPlace> gpus;
  std::vector<NicPlace> nics;
  RDMA_PROBE_FIELDS(schema, gpus, nics)
};

// An error counter that can rise no further.
struct StuckCounter {
  std::string device;
  int port = 1;
  std::string counter;
  RDMA_PROBE_FIELDS(device, port, counter)
};

struct CheckDocument {
  std::string schema = "rdma-probe-check/1";
  std::optional<std::string> node;
  std::string verdict;
  std::string reason;
  std::vector<node::HealthFault> faults;
  std::vector<StuckCounter> stuck_counters;
  RDMA_PROBE_FIELDS(schema, node, verdict, reason, faults, stuck_counters)
};

constexpr const char* check_state_schema = "rdma-probe-check-state/1";

// The last time that an error counter failed the check.
struct CounterFault {
  node::HealthFault fault;
  double at_s = 0;  // on the monotonic clock, which holds for one boot
  RDMA_PROBE_FIELDS(fault, at_s)
};

// What the rates of a port's errors need beside its last counts.
struct ErrorBacklog {
  double at_s = 0;  // of those counts, on the same clock
  std::map<std::string, double> counts;
  RDMA_PROBE_FIELDS(at_s, counts)
};

struct CheckState {
  std::string schema;
  std::string boot;  // counters of another boot, or another sysroot, cannot be compared
  node::ErrorCounts errors;
  std::map<std::string, std::map<std::string, CounterFault>> faults;  // by port, then by counter
  std::map<std::string, ErrorBacklog> backlogs;
  RDMA_PROBE_FIELDS(schema, boot, errors, faults, backlogs)
};

}  // namespace rdma_probe::commands
