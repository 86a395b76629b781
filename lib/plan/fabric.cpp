#include "plan/fabric.hpp"

#include <algorithm>

#include "node/selection.hpp"

namespace rdma_probe::plan {

Fabric::Fabric(const PlanSettings& plan_settings, const std::vector<Inventory>& inventories)
    : settings(plan_settings),
      nodes(inventories),
      mode(settings.mode.value_or(nodes.size() <= 2 ? Mode::pair : Mode::scan)),
      switches(nodes),
      ports_of(nodes.size()) {}

bool Fabric::named_by_user() const {
  return !settings.netdevs.empty() || std::any_of(settings.devices.begin(), settings.devices.end(),
                                                  [](const std::string& name) { return !name.starts_with('^'); });
}

PortId Fabric::id_of(NicRef ref) const {
  const std::vector<PortId>& ids = ports_of[ref.node];
  return *std::partition_point(ids.begin(), ids.end(), [&](PortId id) { return ports[id].ref.nic < ref.nic; });
}

Transport Fabric::transport_of(PortId port) const {
  if (tcp) return Transport::tcp;
  return ports[port].nic().kind == NicKind::efa ? Transport::srd : Transport::rc;
}

std::vector<SwitchId> Fabric::uplinks_of(const Link& link) const {
  return switches.uplinks_between(node_of(link.server), node_of(link.client));
}

std::string Fabric::device_label(PortId port) const {
  const Nic& nic = ports[port].nic();
  return node::device_label(nic.name, nic.port);
}

std::string Fabric::label(PortId port) const { return node_name(port) + " " + device_label(port); }

Finding Fabric::about_nic(PortId port, std::string code, std::string reason) const {
  const Nic& nic = ports[port].nic();
  return {.kind = "nic",
          .code = std::move(code),
          .node = node_name(port),
          .device = nic.name,
          .port = nic.port,
          .reason = std::move(reason)};
}

Finding Fabric::about_link(PortId port, PortId peer, std::string code, std::string reason) const {
  Finding finding = about_nic(port, std::move(code), std::move(reason));
  if (port == peer) return finding;
  finding.kind = "link";
  finding.peer = PortName{node_name(peer), ports[peer].nic().name, ports[peer].nic().port};
  return finding;
}

}  // namespace rdma_probe::plan
