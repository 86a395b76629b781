#include "plan/coverage.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "plan/rails.hpp"

namespace rdma_probe::plan {
namespace {

std::string explain_state(const Nic& nic) {
  if (nic.state == "init" || nic.state == "armed") {
    return fmt::format(
        "the port is in state {}: it has a link, but no subnet manager has brought it up; check that "
        "one runs (sminfo)",
        nic.state);
  }
  if (nic.netdev.empty() || nic.kind == NicKind::infiniband) {
    return "the port is down; check its cable and switch port";
  }
  return fmt::format("the port is down; check its cable and switch port, and that {} is up", nic.netdev);
}

Finding about_unready_port(const Fabric& fabric, PortId id) {
  const Port& port = fabric.ports[id];
  if (port.readiness == Readiness::down) return fabric.about_nic(id, "port-down", explain_state(port.nic()));
  if (port.readiness == Readiness::unusable) return fabric.about_nic(id, "unusable", port.entry->unusable.value_or(""));
  return fabric.about_nic(id, "no-address", node::explain_no_address(port.nic(), fabric.wishes()));
}

void review_unready_port(const Fabric& fabric, PortId id, bool node_has_no_rail, Faults& faults, Remarks& remarks) {
  const Port& port = fabric.ports[id];
  // One cabled port among many nodes is a stray, and sets no standard for the rest.
  const bool wanted = port.rail != no_rail && (fabric.rails[port.rail].size() > 1 || fabric.nodes.size() <= 3);
  const bool at_fault = port.readiness == Readiness::down
                            ? wanted || fabric.named_by_user()
                            : wanted && port.readiness == Readiness::no_address && !fabric.settings.gid_index;
  if (at_fault) {
    Finding finding = about_unready_port(fabric, id);
    faults.add({.port = id, .code = std::move(finding.code), .reason = std::move(finding.reason)});
  } else if (wanted || node_has_no_rail || fabric.named_by_user()) {
    remarks.could_not_test(about_unready_port(fabric, id));
  } else if (port.readiness == Readiness::unusable) {
    remarks.warn(about_unready_port(fabric, id));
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
    return std::any_of(fabric.ports_of[model].begin(), fabric.ports_of[model].end(), [&](PortId other_id) {
      const Port& other = fabric.ports[other_id];
      return port.entry->gpu_distance.has_value() == other.entry->gpu_distance.has_value() &&
             (same_position(port.nic(), other.nic()) || (!port.nic().pci && !other.nic().pci));
    });
  };
  return count(node) < count(model) &&
         std::all_of(fabric.ports_of[node].begin(), fabric.ports_of[node].end(), has_twin);
}

void review_missing_nics(const Fabric& fabric, Remarks& remarks) {
  const auto equipped = static_cast<std::size_t>(
      std::count_if(fabric.ports_of.begin(), fabric.ports_of.end(), [](const auto& ports) { return !ports.empty(); }));
  std::vector<std::vector<bool>> has_rail(fabric.rails.size(), std::vector<bool>(fabric.nodes.size()));
  for (const Port& port : fabric.ports) {
    if (port.rail != no_rail) has_rail[port.rail][port.ref.node] = true;
  }
  for (std::size_t rail = 0; rail < fabric.rails.size(); ++rail) {
    const auto having = static_cast<std::size_t>(std::count(has_rail[rail].begin(), has_rail[rail].end(), true));
    if (having < 2 || having * 3 < equipped * 2) continue;
    const PortId example = fabric.rails[rail].front();
    const Nic& nic = fabric.ports[example].nic();
    for (std::uint32_t node = 0; node < fabric.nodes.size(); ++node) {
      if (has_rail[rail][node] || fabric.ports_of[node].empty()) continue;
      Finding finding = fabric.about_nic(
          example, "missing",
          fmt::format("{} of {} nodes have a NIC like {}{}, and this one does not; check lspci and the kernel's log",
                      having, equipped, fabric.label(example), nic.pci ? " at " + nic.pci->address : ""));
      finding.node = fabric.nodes[node].name;
      // Names shift when a card drops out, and this one may now be a healthy NIC's.
      const auto& own = fabric.nodes[node].nics;
      if (std::any_of(own.begin(), own.end(), [&](const InventoryNic& entry) { return entry.nic.name == nic.name; })) {
        finding = about_node(fabric.nodes[node].name, finding.code, finding.reason);
      }
      if (built_like(fabric, node, fabric.node_of(example), nic.kind)) {
        remarks.fault(std::move(finding));
      } else {
        remarks.warn(std::move(finding));
      }
    }
  }
}

}  // namespace

void review_coverage(const Fabric& fabric, Faults& faults, Remarks& remarks) {
  const bool needs_counterpart = !fabric.single_node() && fabric.mode != Mode::matrix;
  const auto alone = [&](PortId id) { return needs_counterpart && fabric.rails[fabric.ports[id].rail].size() == 1; };
  const bool has_company = !fabric.ports.empty() && fabric.ports.front().ref.node != fabric.ports.back().ref.node;
  std::vector<std::size_t> unready_on_rail(fabric.rails.size());
  for (const Port& port : fabric.ports) {
    if (port.rail != no_rail && !port.live()) ++unready_on_rail[port.rail];
  }

  for (const std::vector<PortId>& ports : fabric.ports_of) {
    const bool idle =
        std::none_of(ports.begin(), ports.end(), [&](PortId id) { return fabric.ports[id].live() && !alone(id); });
    const bool unplaced =
        std::all_of(ports.begin(), ports.end(), [&](PortId id) { return fabric.ports[id].rail == no_rail; });
    for (const PortId id : ports) {
      const Port& port = fabric.ports[id];
      if (port.readiness != Readiness::ready) review_unready_port(fabric, id, unplaced, faults, remarks);
      if (!port.live() || !alone(id) || !has_company) continue;
      if (unready_on_rail[port.rail] > 0 && fabric.nodes.size() <= 3) continue;
      Finding warning = fabric.about_nic(id, "no-peer", "no other node has a working NIC to pair it with");
      if (idle) {
        remarks.could_not_test(std::move(warning));
      } else {
        remarks.warn(std::move(warning));
      }
    }
  }
  review_missing_nics(fabric, remarks);
}

}  // namespace rdma_probe::plan
