#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "node/affinity.hpp"
#include "node/health.hpp"
#include "node/host_support.hpp"

// What --json prints, and the file that `check` keeps between runs.

namespace rdma_probe::commands {

struct PortEntry {
  std::string name;
  int port = 1;
  std::string state;
  NicKind kind = NicKind::other;
  std::optional<std::string> link_layer;
  bool software = false;
  std::optional<double> rate_gbps;
  std::optional<double> line_rate_gbps;
  std::optional<int> mtu_bytes;
  std::optional<std::string> firmware;
  std::optional<std::string> netdev;
  std::optional<int> lid;
  std::optional<int> gid_index;
  std::optional<std::string> gid;
  std::optional<AddressType> gid_type;
  std::optional<int> numa_node;
  std::optional<std::string> pci;
  std::optional<PcieLink> pcie_link;
  std::optional<PcieLink> pcie_max_link;
  std::optional<bool> pcie_degraded;
  std::optional<std::vector<std::string>> libfabric_domains;
  std::vector<NicAddress> addresses;
  std::optional<std::vector<PcieUplink>> pcie_uplinks;
  std::optional<std::string> physical_function;
  std::optional<std::string> driver;
  std::optional<CardIdentity> card;
  std::optional<Bond> bond;
  std::optional<std::vector<PartitionKey>> partition_keys;
  std::optional<std::string> management_only;
  RDMA_PROBE_FIELDS(name, port, state, kind, link_layer, software, rate_gbps, line_rate_gbps, mtu_bytes, firmware,
                    netdev, lid, gid_index, gid, gid_type, numa_node, pci, pcie_link, pcie_max_link, pcie_degraded,
                    libfabric_domains, addresses, pcie_uplinks, physical_function, driver, card, bond, partition_keys,
                    management_only)
};

struct MemlockEntry {
  bool unlimited = false;
  std::optional<std::uint64_t> soft_bytes;
  std::optional<std::uint64_t> hard_bytes;
  RDMA_PROBE_FIELDS(unlimited, soft_bytes, hard_bytes)
};

struct DevicesDocument {
  std::string schema = "rdma-probe-devices/1";
  std::vector<PortEntry> devices;
  std::optional<node::GpuDirectSupport> gpu_direct;
  std::optional<MemlockEntry> memlock;
  RDMA_PROBE_FIELDS(schema, devices, gpu_direct, memlock)
};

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

struct CheckDocument {
  std::string schema = "rdma-probe-check/1";
  std::string verdict;
  std::string reason;
  std::vector<node::HealthFault> faults;
  RDMA_PROBE_FIELDS(schema, verdict, reason, faults)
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

std::string document_text(const DevicesDocument& document);
std::string document_text(const CountersDocument& document);
std::string document_text(const AffinityDocument& document);
std::string document_text(const CheckDocument& document);
std::string document_text(const CheckState& state);
// Throws UsageError.
CheckState read_check_state(const Path& file);

}  // namespace rdma_probe::commands
