#include <map>

#include "judge/judge.hpp"
#include "judge/steps.hpp"
#include "node/rates.hpp"

namespace rdma_probe::judge {
namespace {

using fabric::no_rail;
using fabric::Port;
using fabric::Readiness;

template <class Holds>
std::size_t count_ports(const Fabric& fabric, std::uint32_t node, const Holds& holds) {
  return std::count_if(fabric.ports_of[node].begin(), fabric.ports_of[node].end(), holds);
}

void review_empty_nodes(Draft& draft) {
  const Fabric& fabric = draft.fabric;
  std::optional<std::uint32_t> present;
  for (std::uint32_t node = 0; node < fabric.nodes.size(); ++node) {
    if (fabric.nodes[node].absence) {
      draft.add({Severity::untested, Part::node, Cause::absent}).node = node;
      continue;
    }
    if (!present) present = node;
    if (fabric.ports.empty() || !fabric.ports_of[node].empty()) continue;
    const bool lacks_rdma = !fabric.tcp && !fabric::has_rdma(fabric.nodes[node]);
    draft
        .add({lacks_rdma ? Severity::fault : Severity::untested, Part::node,
              lacks_rdma ? Cause::no_rdma_device : Cause::no_device})
        .node = node;
  }
  if (!present || (fabric.unknown_names.empty() && !fabric.ports.empty())) return;
  draft.add({Severity::untested, Part::fabric, fabric.unknown_names.empty() ? Cause::no_device : Cause::unknown_device})
      .node = *present;
}

// Gives false for a port that is down and that the job can do without.
bool review_unready_port(Draft& draft, PortId id) {
  const Fabric& fabric = draft.fabric;
  const Port& port = fabric.ports[id];
  const bool down = port.readiness == Readiness::down;
  const Cause cause = down                                    ? Cause::port_down
                      : port.readiness == Readiness::unusable ? Cause::unusable
                                                              : Cause::no_address;
  const bool wanted = port.rail != no_rail &&
                      (fabric.needed(id) || fabric.rail_of(id).ports.size() >= fabric.rail_of(id).unready_count);
  const bool unplaced =
      count_ports(fabric, port.ref.node, [&](PortId each) { return fabric.ports[each].rail != no_rail; }) == 0;
  if (down ? wanted || fabric.named_by_user() : wanted && cause == Cause::no_address && !fabric.settings.gid_index) {
    draft.add({Severity::fault, Part::nic, cause, id});
    draft.diagnosis.statuses[id] = NicStatus::bad;
  } else if (wanted || unplaced || fabric.named_by_user()) {
    draft.add({Severity::untested, Part::nic, cause, id});
  } else if (cause == Cause::unusable) {
    draft.add({Severity::warning, Part::nic, cause, id});
  } else {
    return !down;
  }
  return true;
}

// A port that is down on most nodes may be a spare, or a whole rail that is down. Only `rails` can tell.
void review_spare_ports(Draft& draft, const std::vector<PortId>& spares) {
  const Fabric& fabric = draft.fabric;
  std::map<std::tuple<std::string, int, bool>, std::vector<PortId>> by_name;
  for (const PortId id : spares) {
    const Nic& nic = fabric.ports[id].nic();
    const std::size_t like = count_ports(fabric, fabric.node_of(id), [&](PortId each) {
      const Nic& working = fabric.ports[each].nic();
      return fabric.needed(each) && working.kind == nic.kind && fabric::model_of(working) == fabric::model_of(nic);
    });
    const std::size_t had = count_ports(fabric, fabric.node_of(id), [&](PortId each) { return fabric.needed(each); });
    if (like > 0) by_name[{nic.name, nic.port, had < fabric.settings.rails.value_or(0)}].push_back(id);
  }
  for (const auto& [key, ports] : by_name) {
    const Severity severity = std::get<bool>(key) ? Severity::fault : Severity::warning;
    if (ports.size() * 2 > fabric.nodes.size()) {
      draft.add({severity, Part::rail, Cause::port_down, ports.front()}).members = ports;
    }
    if (severity != Severity::fault) continue;
    for (const PortId id : ports) {
      if (ports.size() * 2 <= fabric.nodes.size()) draft.add({severity, Part::nic, Cause::port_down, id});
      draft.diagnosis.statuses[id] = NicStatus::bad;
    }
  }
}

// A node of another type lacks the NIC by design.
bool built_like(const Fabric& fabric, std::uint32_t node, std::uint32_t model, NicKind kind) {
  const auto count = [&](std::uint32_t index) {
    const auto& nics = fabric.nodes[index].nics;
    return std::count_if(nics.begin(), nics.end(), [&](const InventoryNic& entry) { return entry.nic.kind == kind; });
  };
  const auto has_twin = [&](PortId id) {
    const Port& port = fabric.ports[id];
    return count_ports(fabric, model, [&](PortId other_id) {
             const Port& other = fabric.ports[other_id];
             return port.entry->gpu_distance.has_value() == other.entry->gpu_distance.has_value() &&
                    (fabric::same_position(port.nic(), other.nic()) || (!port.nic().pci && !other.nic().pci));
           }) > 0;
  };
  return count(node) < count(model) && count_ports(fabric, node, has_twin) == fabric.ports_of[node].size();
}

void review_missing_nics(Draft& draft) {
  const Fabric& fabric = draft.fabric;
  const auto equipped = static_cast<std::size_t>(
      std::count_if(fabric.ports_of.begin(), fabric.ports_of.end(), [](const auto& ports) { return !ports.empty(); }));
  for (std::uint32_t index = 0; index < fabric.rails.size(); ++index) {
    const fabric::Rail& rail = fabric.rails[index];
    const std::size_t having = rail.ports.size() + rail.unready_count;
    if (rail.direct || having < 2 || having == equipped || having * 3 < equipped * 2) continue;
    const PortId example = rail.ports.front();
    for (std::uint32_t node = 0; node < fabric.nodes.size(); ++node) {
      const auto on_rail = [&](PortId id) { return fabric.ports[id].rail == index; };
      if (fabric.ports_of[node].empty() || count_ports(fabric, node, on_rail) > 0) continue;
      const bool at_fault =
          rail.needed && built_like(fabric, node, fabric.node_of(example), fabric.ports[example].nic().kind);
      draft.add({at_fault ? Severity::fault : Severity::warning, Part::nic, Cause::missing, no_port, example}).node =
          node;
    }
  }
}

void review_lone_nics(Draft& draft) {
  const Fabric& fabric = draft.fabric;
  if (fabric.ports.empty() || fabric.coverage.across_rails ||
      fabric.ports.front().ref.node == fabric.ports.back().ref.node)
    return;
  for (const fabric::Rail& rail : fabric.rails) {
    if (rail.ports.size() > 1 || (rail.unready_count > 0 && rail.needed)) continue;
    draft.add({rail.needed ? Severity::untested : Severity::warning, Part::nic, Cause::no_peer, rail.ports.front()});
  }
}

// PCIe may keep host memory from ever showing it, while a GPU gets the whole link. The same card in another slot is in
// another type of machine, and a bond has a rule of its own.
bool has_trained_low(const Fabric& fabric, PortId port) {
  const Nic& nic = fabric.ports[port].nic();
  const Nic* usual = fabric.peer_group_of(port).usual_rate;
  return nic.is_rdma() && !nic.bond && usual != nullptr && fabric::same_position(nic, *usual);
}

// A node with a NIC that has been named is short of one already.
void require_rails(Draft& draft, std::uint32_t rails) {
  const Fabric& fabric = draft.fabric;
  std::vector<PortId> short_nodes;
  for (std::uint32_t node = 0; node < fabric.nodes.size(); ++node) {
    const auto counts = [&](PortId id) {
      const bool may_be_good = fabric.needed(id) ? !draft.diagnosis.unused[id] : draft.good(id);
      return may_be_good || draft.diagnosis.statuses[id] == NicStatus::bad;
    };
    if (fabric.ports_of[node].empty() || count_ports(fabric, node, counts) >= rails) continue;
    short_nodes.push_back(fabric.ports_of[node].front());
  }
  if (short_nodes.size() == fabric.nodes.size() && !fabric.single_node()) {
    draft.add({Severity::fault, Part::fabric, Cause::missing}).members = short_nodes;
    return;
  }
  for (const PortId id : short_nodes) draft.add({Severity::fault, Part::node, Cause::missing, id});
}

}  // namespace

void review_inventories(Draft& draft) {
  review_empty_nodes(draft);
  std::vector<PortId> spares;
  for (PortId id = 0; id < draft.fabric.ports.size(); ++id) {
    const Port& port = draft.fabric.ports[id];
    if (!port.live()) draft.diagnosis.statuses[id] = NicStatus::unknown;
    if (port.readiness != Readiness::ready && !port.left_alone && !review_unready_port(draft, id)) spares.push_back(id);
  }
  review_spare_ports(draft, spares);
  review_lone_nics(draft);
  review_missing_nics(draft);
}

void review_nics(Draft& draft) {
  for (PortId id = 0; id < draft.fabric.ports.size(); ++id) {
    if (draft.diagnosis.statuses[id] == NicStatus::bad || draft.diagnosis.unused[id]) continue;
    for (const Cause cause : oddities_of(draft.fabric, id)) {
      const bool at_fault = cause == Cause::odd_rate && has_trained_low(draft.fabric, id);
      draft.add({at_fault ? Severity::fault : Severity::warning, Part::nic, cause, id});
      if (at_fault) draft.diagnosis.statuses[id] = NicStatus::bad;
    }
  }
  if (const auto rails = draft.fabric.settings.rails) require_rails(draft, *rails);
}

}  // namespace rdma_probe::judge
