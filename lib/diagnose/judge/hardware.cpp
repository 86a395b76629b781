// What the inventories show to be broken, whatever is measured.

#include <algorithm>

#include "judge/differences.hpp"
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

void review_differences(Draft& draft) {
  for (Conclusion& each : find_differences(draft.fabric)) {
    if (each.severity == Severity::fault && each.part == Part::nic)
      draft.diagnosis.statuses[each.port] = NicStatus::bad;
    draft.add(std::move(each));
  }
}

}  // namespace rdma_probe::judge
