#include <map>
#include <set>
#include <tuple>

#include "fabric/steps.hpp"
#include "node/rates.hpp"

namespace rdma_probe::fabric {
namespace {

// A port with the greatest value that at least half of them have.
template <class Property>
const Port* usual_port(const Fabric& fabric, const std::vector<PortId>& ports, const Property& property) {
  std::map<decltype(property(fabric.ports.front())), std::pair<std::size_t, const Port*>> counts;
  for (const PortId id : ports) {
    auto& entry = counts[property(fabric.ports[id])];
    entry = {entry.first + 1, &fabric.ports[id]};
  }
  for (auto entry = counts.rbegin(); entry != counts.rend(); ++entry) {
    if (entry->second.first * 2 >= ports.size()) return entry->second.second;
  }
  return nullptr;
}

// By the line rate that they should have. The same card in another slot is in another type of machine, which may be
// an older one.
std::map<double, std::vector<PortId>> split_by_rate(const Fabric& fabric, const std::vector<PortId>& ports) {
  const Port* usual = usual_port(fabric, ports, [](const Port& port) { return port.line_gbps; });
  std::map<double, std::vector<PortId>> groups;
  for (const PortId id : ports) {
    const Port& port = fabric.ports[id];
    const bool counterpart = usual != nullptr && same_position(port.nic(), usual->nic());
    groups[counterpart ? std::max(port.line_gbps, usual->line_gbps) : port.line_gbps].push_back(id);
  }
  return groups;
}

void add_group(Fabric& fabric, const std::vector<PortId>& ports, std::uint32_t type, double line_gbps) {
  const auto usual = [&](const auto& property) {
    const Port* port = usual_port(fabric, ports, [&](const Port& each) { return property(each.nic()); });
    return port != nullptr ? &port->nic() : nullptr;
  };
  fabric.peer_groups.push_back(
      {ports.front(), type, line_gbps, usual([](const Nic& nic) { return nic.rate_gbps.value_or(0); }),
       usual([](const Nic& nic) { return nic.mtu_bytes.value_or(0); }),
       usual([](const Nic& nic) { return std::string_view(nic.firmware); }), usual(pcie_gbps)});
  const PeerGroup& group = fabric.peer_groups.back();
  for (const PortId id : ports) {
    Port& port = fabric.ports[id];
    const Nic& nic = port.nic();
    port.peer_group = fabric.peer_groups.size() - 1;
    port.odd = (nic.pci && node::pcie_path_degraded(*nic.pci)) ||
               (group.usual_rate != nullptr && nic.rate_gbps != group.usual_rate->rate_gbps) ||
               (group.usual_mtu != nullptr && nic.mtu_bytes != group.usual_mtu->mtu_bytes);
  }
}

}  // namespace

std::uint32_t model_of(const Nic& nic) { return nic.pci ? nic.pci->model_id() : 0; }

double pcie_gbps(const Nic& nic) {
  const auto link = nic.pci ? node::narrowest_pcie_link(*nic.pci) : std::nullopt;
  return link ? node::pcie_payload_gbps(*link) : 0;
}

std::vector<Cause> oddities_of(const Fabric& fabric, PortId port) {
  std::vector<Cause> found;
  if (!fabric.ports[port].odd) return found;
  const Nic& nic = fabric.ports[port].nic();
  const PeerGroup& group = fabric.peer_group_of(port);
  // Many a card sits in an older slot than it could use, and still fills its link.
  if (nic.pci && node::pcie_path_degraded(*nic.pci) &&
      pcie_gbps(nic) < std::max(node::link_payload_gbps(nic).value_or(0),
                                group.usual_pcie != nullptr ? pcie_gbps(*group.usual_pcie) : 0)) {
    found.push_back(Cause::degraded_pcie);
  }
  if (group.usual_rate != nullptr && nic.rate_gbps && nic.rate_gbps < group.usual_rate->rate_gbps) {
    found.push_back(Cause::odd_rate);
  }
  if (group.usual_mtu != nullptr && nic.mtu_bytes && group.usual_mtu->mtu_bytes &&
      nic.mtu_bytes != group.usual_mtu->mtu_bytes) {
    found.push_back(Cause::odd_mtu);
  }
  return found;
}

std::vector<std::uint32_t> builds_of(const Fabric& fabric) {
  std::map<std::set<std::uint32_t>, std::uint32_t> numbers;
  std::vector<std::uint32_t> builds;
  for (std::uint32_t node = 0; node < fabric.nodes.size(); ++node) {
    std::set<std::uint32_t> models;
    for (const auto* gpus : {&fabric.nodes[node].gpus, &fabric.nodes[node].amd_gpus}) {
      for (const InventoryGpu& gpu : *gpus) models.insert(gpu.function ? gpu.function->model_id() : 0);
    }
    for (const PortId port : fabric.ports_of[node]) {
      if (fabric.needed(port)) models.insert(model_of(fabric.ports[port].nic()));
    }
    builds.push_back(numbers.try_emplace(std::move(models), numbers.size()).first->second);
  }
  return builds;
}

void form_peer_groups(Fabric& fabric) {
  std::map<std::tuple<NicKind, std::uint32_t, double>, std::uint32_t> types;
  for (const Rail& rail : fabric.rails) {
    std::map<std::uint32_t, std::vector<PortId>> by_model;
    for (const PortId id : rail.ports) by_model[model_of(fabric.ports[id].nic())].push_back(id);
    for (const auto& [model, of_model] : by_model) {
      for (const auto& [line_gbps, ports] : split_by_rate(fabric, of_model)) {
        const std::tuple type(fabric.ports[ports.front()].nic().kind, model, line_gbps);
        add_group(fabric, ports, types.try_emplace(type, types.size()).first->second, line_gbps);
      }
    }
  }
}

}  // namespace rdma_probe::fabric
