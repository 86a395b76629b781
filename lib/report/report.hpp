#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/assessment.hpp"
#include "model/inventory.hpp"

namespace rdma_probe::report {

inline constexpr std::string_view report_schema = "rdma-probe/1";

// What the coordinator knows about the run as a whole.
struct RunFacts {
  double elapsed_s = 0;
  std::optional<std::string> job_id;
  std::optional<std::string> step_id;
  bool bidirectional = false;
  std::string memory;
  std::map<std::string, std::string> options;  // those that the user set
  std::vector<std::string> notes;
  bool interrupted = false;
  RDMA_PROBE_FIELDS(elapsed_s, job_id, step_id, bidirectional, memory, options, notes, interrupted)
};

struct UsedAddress {
  std::string text;
  std::string type;  // an AddressType, by name
  std::optional<int> gid_index;
};

// A port that was meant to be tested. Kinds are text, so that the reports of later releases can be read.
struct ReportDevice {
  std::string name;
  int port = 1;
  std::optional<std::string> kind;
  std::optional<std::string> state;
  std::optional<std::string> status;  // a NicStatus, by name
  std::optional<std::uint32_t> rail;
  std::optional<int> numa_node;
  std::optional<std::string> netdev;
  std::optional<std::string> pci;
  std::optional<std::string> firmware;
  std::optional<int> lid;
  std::optional<int> mtu_bytes;
  std::optional<double> rate_gbps;
  std::optional<double> line_rate_gbps;    // the payload that the link and PCIe can carry
  std::optional<std::string> switch_name;  // from the fabric map
  std::optional<int> switch_port;
  std::optional<std::string> guid;
  std::optional<double> send_gbps;  // its best with any peer
  std::optional<double> receive_gbps;
  std::optional<double> latency_us;
  std::optional<double> peer_percent;  // the worse of its two directions, against the median of like NICs on its rail
  RDMA_PROBE_FIELDS(name, port, kind, state, status, rail, numa_node, netdev, pci, firmware, lid, mtu_bytes, rate_gbps,
                    line_rate_gbps, switch_name, switch_port, guid, send_gbps, receive_gbps, latency_us, peer_percent)

  std::vector<UsedAddress> addresses;  // in order of first use; EndFacts::address is an index into these

  // The index of the address, which is added if it is new.
  std::uint32_t use_address(UsedAddress address);
};

struct ReportNode {
  std::string name;
  std::optional<std::string> machine_id;
  std::vector<std::string> switches;
  std::vector<InventoryGpu> gpus;  // NVIDIA's, in PCI order
  std::optional<Absence> absence;
  RDMA_PROBE_FIELDS(name, machine_id, switches, gpus, absence)

  std::vector<ReportDevice> devices;
};

// It holds the assessment itself, because a copy of a large run's trials would double the coordinator's memory.
// Every NicRef in it is an index into `nodes` and their `devices`.
struct Report {
  std::optional<std::string> version;
  std::optional<std::string> finished_at;  // 2026-01-31T12:00:00Z
  RunFacts run;                            // its notes include the assessment's
  std::vector<ReportNode> nodes;
  Assessment assessment;               // without `selected`: the devices are those that were selected
  std::vector<Inventory> inventories;  // of `nodes`, as their agents gave them; none in a report of release 1.0.0

  const ReportDevice& device(NicRef nic) const { return nodes[nic.node].devices[nic.nic]; }
  const std::vector<Trial>& trials() const { return assessment.trials; }
};

// A value for every NIC of a report.
template <class T>
class PerNic {
 public:
  explicit PerNic(const Report& report) {
    for (const ReportNode& node : report.nodes) values_.emplace_back(node.devices.size());
  }
  T& operator[](NicRef nic) { return values_[nic.node][nic.nic]; }
  const T& operator[](NicRef nic) const { return values_[nic.node][nic.nic]; }

 private:
  std::vector<std::vector<T>> values_;
};

std::vector<NicRef> nics_of(const Report& report, std::uint32_t node);
std::vector<NicRef> all_nics(const Report& report);
// Those above a NIC, top first: from the fabric map, or else from Slurm.
const std::vector<std::string>& switches_above(const Report& report, NicRef nic);
// Whether the user chose who talks to whom.
inline bool has_fixed_pairs(const Report& report) {
  return report.assessment.mode == Mode::pair || report.assessment.mode == Mode::matrix;
}

// "retest" for a retest of what was asked for, and otherwise the purpose.
inline std::string_view purpose_name(const Measurement& made) {
  return made.retest && made.purpose == Purpose::measure ? "retest" : name_of(made.purpose);
}

inline NicRef end_of(const Trial& trial, Side side) {
  return side == Side::client ? trial.measurement.client : trial.measurement.server;
}
inline const EndFacts& facts_of(const Trial& trial, Side side) {
  return side == Side::client ? trial.outcome.client : trial.outcome.server;
}
// The address that this end used, or null.
const UsedAddress* address_of(const Report& report, const Trial& trial, Side side);
// The bandwidth as a share of the slower end's line rate. Absent over TCP, in loopback and without a real rate.
std::optional<double> line_rate_percent(const Report& report, const Trial& trial);

}  // namespace rdma_probe::report
