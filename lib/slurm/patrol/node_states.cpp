#include "patrol/node_states.hpp"

#include <ctime>

#include "patrol/drains.hpp"
#include "patrol/peers.hpp"

namespace rdma_probe::patrol {

void note_test(const RunRecord& report, const Nodes& clean, NodeStates& states) {
  const std::int64_t now_s = std::time(nullptr);
  std::map<std::string, const Finding*> own_faults;
  bool has_shared_fault = false;
  for (const Finding& finding : report.findings) {
    has_shared_fault |= !is_of_one_node(finding);
    if (is_of_one_node(finding) && !may_be_on_another_fabric(finding, report))
      own_faults.try_emplace(finding.node.value_or(""), &finding);
  }
  for (const std::string& node : clean) {
    NodeState& state = states[node];
    // A scan alone says nothing of a fault that only collectives show.
    if (state.fault_part != nccl_part || report.mode == Mode::nccl) state = {now_s};
  }
  for (const Inventory& node : report.nodes) {
    if (const auto fault = own_faults.find(node.name); fault != own_faults.end()) {
      NodeState& state = states[node.name];
      state = {now_s, std::string(fault->second->code.name()), faulty_part(*fault->second), false, state.drain_refused};
    } else if (has_shared_fault && node.standing != NicStatus::good) {
      states[node.name].tested_at_s = now_s;
      states[node.name].affected = true;
    }
  }
}

void add_node_metrics(const NodeStates& states, const SlurmNodes& nodes, report::Metrics& metrics) {
  auto& faulty = metrics.gauge("node_faulty", "1 from a fault of the node until a later test of it is clean.");
  auto& fault = metrics.gauge("node_fault_info", "1, with the part and the code of a faulty node's fault.");
  auto& affected = metrics.gauge("node_affected", "1 from a fault of a shared part until a later test is clean.");
  auto& drained = metrics.gauge("node_drained", "1 while the patrol keeps the node out.");
  auto& refused = metrics.gauge("node_drain_refused", "1 while max-drain keeps the faulty node in service.");
  auto& tested = metrics.gauge("node_last_tested_timestamp_seconds", "When the patrol last tested the node.");
  for (const auto& [name, node] : nodes) {
    const bool is_drained = is_patrols_drain(node.reason.value_or(""));
    const auto known = states.find(name);
    if (known == states.end() && !is_drained) continue;
    const std::string labels = report::metric_label("node", name);
    const NodeState state = known != states.end() ? known->second : NodeState{};
    // The record of release 1.1.0 has no states, so there the drain is all that is known.
    faulty[labels] = known == states.end() || !state.fault_code.empty() ? 1 : 0;
    if (!state.fault_code.empty())
      fault[labels + report::metric_label("part", state.fault_part) + report::metric_label("code", state.fault_code)] =
          1;
    affected[labels] = state.affected ? 1 : 0;
    drained[labels] = is_drained ? 1 : 0;
    refused[labels] = state.drain_refused && !node.reason ? 1 : 0;
    if (state.tested_at_s > 0) tested[labels] = static_cast<double>(state.tested_at_s);
  }
}

}  // namespace rdma_probe::patrol
