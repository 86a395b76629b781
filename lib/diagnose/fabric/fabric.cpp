#include "fabric/fabric.hpp"

#include "fabric/steps.hpp"
#include "node/selection.hpp"

namespace rdma_probe::fabric {

Fabric::Fabric(const RunRecord& evidence, Coverage pattern_coverage)
    : run(evidence),
      settings(evidence.settings),
      nodes(evidence.nodes),
      coverage(pattern_coverage),
      switches(nodes),
      ports_of(nodes.size()) {
  select_ports(*this);
  lay_out_rails(*this);
  form_peer_groups(*this);
}

bool Fabric::named_by_user() const {
  return !settings.netdevs.empty() || std::any_of(settings.devices.begin(), settings.devices.end(),
                                                  [](const std::string& name) { return !name.starts_with('^'); });
}

bool Fabric::drives(NicKind kind) const {
  if (tcp || kind == NicKind::ethernet) return tcp && kind == NicKind::ethernet;
  if (kind == NicKind::other) return false;
  return !settings.transport || (settings.transport == Transport::srd) == (kind == NicKind::efa);
}

PortId Fabric::id_of(NicRef ref) const {
  const std::vector<PortId>& ids = ports_of[ref.node];
  // Mostly the settings allow all of a node's RDMA ports, which come first.
  if (ref.nic < ids.size() && ports[ids[ref.nic]].ref == ref) return ids[ref.nic];
  const auto found = std::partition_point(ids.begin(), ids.end(), [&](PortId id) { return ports[id].ref < ref; });
  return found != ids.end() && ports[*found].ref == ref ? *found : no_port;
}

bool Fabric::may_share_network(const Link& link) const {
  const Port& ours = ports[link.server];
  const Port& theirs = ports[link.client];
  if (!ours.live() || !theirs.live() || ours.nic().kind != theirs.nic().kind) return false;
  const std::vector<PortId>& rail = rails[ours.rail].ports;
  const bool routed = ports[rail.front()].subnet != ports[rail.back()].subnet;
  return routed || ours.subnet == theirs.subnet;
}

std::vector<SwitchId> Fabric::uplinks_of(const Link& link) const {
  return switches.uplinks_between(ports[link.server].ref, ports[link.client].ref);
}

bool Fabric::is_routed(const Rail& rail) const {
  return std::any_of(rail.ports.begin(), rail.ports.end(),
                     [&](PortId port) { return ports[port].subnet != ports[rail.ports.front()].subnet; });
}

Link Fabric::distant_link(PortId port) const {
  const std::vector<PortId>& rail = rail_of(port).ports;
  const std::size_t half = rail.size() / 2;
  const std::size_t first = ports[port].place < half ? ports[port].place : ports[port].place - half;
  return {rail[first], rail[first + half]};
}

std::vector<Link> Fabric::distant_links(const Rail& rail) const {
  std::vector<Link> links;
  for (std::size_t place = rail.ports.size() / 2; place < rail.ports.size(); ++place)
    links.push_back(distant_link(rail.ports[place]));
  return links;
}

std::string Fabric::label(PortId port) const {
  const Nic& nic = ports[port].nic();
  return nodes[node_of(port)].name + " " + node::device_label(nic.name, nic.port);
}

bool has_rdma(const Inventory& node) {
  return std::any_of(node.nics.begin(), node.nics.end(), [](const InventoryNic& entry) { return entry.nic.is_rdma(); });
}

}  // namespace rdma_probe::fabric
