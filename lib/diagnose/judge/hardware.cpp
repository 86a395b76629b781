// What the inventories show to be broken, whatever is measured.

#include <algorithm>
#include <map>
#include <set>

#include "judge/steps.hpp"
#include "node/rates.hpp"

namespace rdma_probe::judge {

// As with a port that is down, a member that most nodes lack may never have been cabled. A standby costs no bandwidth.
void review_bonds(Draft& draft) {
  const Fabric& fabric = draft.fabric;
  for (PortId id = 0; id < fabric.ports.size(); ++id) {
    const Nic& nic = fabric.ports[id].nic();
    if (!nic.bond || !fabric.ports[id].live()) continue;
    const auto& members = nic.bond->members;
    if (std::all_of(members.begin(), members.end(), [](const BondMember& member) { return member.up; })) continue;
    const Nic* usual = fabric.peer_group_of(id).usual_rate;
    const bool at_fault = usual != nullptr && nic.rate_gbps < usual->rate_gbps;
    draft.add({at_fault ? Severity::fault : Severity::warning, Part::nic, Cause::degraded_bond, id});
    if (at_fault) draft.diagnosis.statuses[id] = NicStatus::bad;
  }
}

void review_gpu_links(Draft& draft) {
  for (std::uint32_t node = 0; node < draft.fabric.nodes.size() && !draft.fabric.tcp; ++node) {
    if (node::narrow_gpu_links(draft.fabric.nodes[node]).empty()) continue;
    draft.add({Severity::warning, Part::node, Cause::narrow_gpu_link}).node = node;
  }
}

// NCCL then copies through host memory without a word, and the whole job waits for that node. Where no like node has
// GPUDirect the site may want none, and where most lack it, no choice of nodes would help.
void review_gpudirect(Draft& draft) {
  struct Tried {
    std::set<PortId> refused;
    bool works = false;
  };
  std::map<std::uint32_t, Tried> nodes;
  for (const std::uint32_t index : draft.flows.gpu_paths()) {
    const Trial& trial = draft.evidence.trials[index];
    const Boxed<GpuUse>& gpu = trial.outcome.client.gpu;
    if (!gpu) continue;
    Tried& tried = nodes[trial.measurement.client.node];
    if (gpu->method == GpuMethod::none) tried.refused.insert(draft.fabric.id_of(trial.measurement.client));
    tried.works = tried.works || gpu->method != GpuMethod::none;
  }
  if (std::all_of(nodes.begin(), nodes.end(), [](const auto& node) { return node.second.refused.empty(); })) return;
  const std::vector<std::uint32_t> builds = fabric::builds_of(draft.fabric);
  std::map<std::uint32_t, std::size_t> able;
  std::map<std::uint32_t, std::size_t> unable;
  for (const auto& [node, tried] : nodes) ++(tried.refused.empty() ? able : unable)[builds[node]];
  for (const auto& [node, tried] : nodes) {
    if (able[builds[node]] == 0) continue;
    const Severity severity = able[builds[node]] >= unable[builds[node]] ? Severity::fault : Severity::warning;
    for (const PortId port : tried.refused) {
      draft.add({severity, tried.works ? Part::nic : Part::node, Cause::no_gpudirect, port});
      if (!tried.works) break;
      if (severity == Severity::fault) draft.diagnosis.statuses[port] = NicStatus::bad;
    }
  }
}

}  // namespace rdma_probe::judge
