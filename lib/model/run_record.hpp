#pragma once

#include <unordered_map>

#include "model/finding.hpp"
#include "model/inventory.hpp"
#include "model/outcome.hpp"
#include "model/policy.hpp"
#include "model/settings.hpp"

namespace rdma_probe {
inline namespace model {

struct Trial {
  Measurement measurement;
  Outcome outcome;
  std::uint32_t round = 0;            // how often the judge had looked at the results before this one came
  std::optional<std::uint32_t> rail;  // where both ends are on the same one
  bool matched = false;               // matrix mode: the NIC pair is in the best matching
  bool had_company = false;           // a retest of paths ran beside another on its rail
};

// What the user asked for: no retest, reverse, baseline or reach check.
inline bool is_primary(const Trial& trial) {
  return trial.measurement.purpose == Purpose::measure && !trial.measurement.retest;
}
inline bool is_check(const Trial& trial) { return trial.measurement.is_check(); }
inline NicRef end_of(const Trial& trial, Side side) {
  return side == Side::client ? trial.measurement.client : trial.measurement.server;
}
template <class SomeTrial>
auto& facts_of(SomeTrial& trial, Side side) {
  return side == Side::client ? trial.outcome.client : trial.outcome.server;
}

// All that is known of one run: the judge goes by it, and a report is this record as JSON.
struct RunRecord {
  std::vector<Inventory> nodes;
  PlanSettings settings;
  Policy policy;
  // In the order measured. When the run ends the reach checks and sweeps move to `checks`, and of them only the
  // failures that the user should see stay here too: a dead link, or an unreachable cell of the matrix.
  std::vector<Trial> trials;
  std::uint32_t rounds = 0;
  bool interrupted = false;
  Timeline timeline;
  std::vector<Collective> collectives;
  std::vector<Trial> checks;
  bool complete = true;  // else `checks` is unknown, and of the inventories only the listed NICs are known
  // It made the retests that this judge asks for. Else a doubt that those would have settled excuses nothing.
  bool answered_questions = true;

  Mode mode = Mode::pair;
  Verdict verdict = Verdict::untested;
  std::vector<Finding> findings;
  std::vector<Finding> warnings;
  std::vector<std::string> notes;  // neither fault nor doubt: "TCP was used because ...", "no cable was exercised"

  std::optional<std::string> version;
  std::optional<std::string> started_at;
  std::optional<std::string> finished_at;  // 2026-01-31T12:00:00Z
  double elapsed_s = 0;
  std::optional<std::string> cluster;
  std::optional<std::string> job_id;
  std::optional<std::string> step_id;
  std::string memory;
  std::map<std::string, std::string> options;  // those that the user set

  const Nic& nic(NicRef ref) const { return nodes[ref.node].nics[ref.nic].nic; }
  const NicSummary& summary(NicRef ref) const { return nodes[ref.node].nics[ref.nic].summary; }
  NicSummary& summary(NicRef ref) { return nodes[ref.node].nics[ref.nic].summary; }
  // These two give the NICs that are listed.
  std::vector<NicRef> nics_of(std::uint32_t node) const;
  std::vector<NicRef> nics() const;
  // The address that this end used, or null.
  const NicAddress* address_of(const Trial& trial, Side side) const;
  // Those above a NIC, top first: from the fabric map, or else from Slurm.
  const std::vector<std::string>& switches_above(NicRef ref) const;
  std::vector<std::string> nodes_standing(NicStatus standing) const;
  // Whether the user chose who talks to whom.
  bool has_fixed_pairs() const { return mode == Mode::pair || mode == Mode::matrix; }
};

// A value for every NIC of a run.
template <class T>
class PerNic {
 public:
  explicit PerNic(const RunRecord& run) {
    for (const Inventory& node : run.nodes) values_.emplace_back(node.nics.size());
  }
  T& operator[](NicRef nic) { return values_[nic.node][nic.nic]; }
  const T& operator[](NicRef nic) const { return values_[nic.node][nic.nic]; }

 private:
  std::vector<std::vector<T>> values_;
};

// Finds the nodes and the listed NICs that findings and the timeline name.
class NamedNics {
 public:
  explicit NamedNics(const RunRecord& run);

  std::optional<std::uint32_t> node(std::string_view name) const;
  // All of the node's, where no device or port is given.
  std::vector<NicRef> all(std::string_view node_name, const std::optional<std::string>& device,
                          std::optional<int> port) const;
  // Of anything that has a node, a device and a port.
  template <class Named>
  std::optional<NicRef> find(const Named& named) const {
    const std::vector<NicRef> found = all(named.node, named.device, named.port);
    return found.empty() ? std::nullopt : std::optional(found.front());
  }

 private:
  const RunRecord& run_;
  std::unordered_map<std::string_view, std::uint32_t> nodes_;
};

}  // namespace model
}  // namespace rdma_probe
