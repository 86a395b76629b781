#include "plan/norms.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "node/rates.hpp"

namespace rdma_probe::plan {
namespace {

std::uint32_t model_of(const Nic& nic) { return nic.pci ? nic.pci->vendor_id * 65536U + nic.pci->device_id : 0; }

double pcie_gbps(const Nic& nic) { return nic.pci && nic.pci->link ? node::pcie_payload_gbps(*nic.pci->link) : 0; }

// The live ports of each model on each rail.
std::vector<std::vector<PortId>> counterparts(const Fabric& fabric) {
  std::vector<std::vector<PortId>> sets;
  for (const std::vector<PortId>& rail : fabric.rails) {
    std::map<std::uint32_t, std::vector<PortId>> by_model;
    for (const PortId id : rail) by_model[model_of(fabric.ports[id].nic())].push_back(id);
    for (auto& entry : by_model) sets.push_back(std::move(entry.second));
  }
  return sets;
}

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

// Per port: the line rate that it should have.
std::vector<double> nominal_rates(const Fabric& fabric) {
  std::map<std::uint32_t, std::size_t> of_model;
  std::map<std::pair<std::uint32_t, double>, std::size_t> of_model_and_rate;
  std::vector<double> nominal_gbps;
  for (const Port& port : fabric.ports) {
    nominal_gbps.push_back(port.line_gbps);
    if (!port.live()) continue;
    ++of_model[model_of(port.nic())];
    ++of_model_and_rate[{model_of(port.nic()), port.line_gbps}];
  }
  for (const std::vector<PortId>& ports : counterparts(fabric)) {
    const Port* usual = usual_port(fabric, ports, [](const Port& port) { return port.line_gbps; });
    for (const PortId id : ports) {
      const Port& port = fabric.ports[id];
      const std::uint32_t model = model_of(port.nic());
      if (usual == nullptr || model == 0 || port.line_gbps >= usual->line_gbps) continue;
      if (of_model_and_rate[{model, port.line_gbps}] * 3 <= of_model[model]) nominal_gbps[id] = usual->line_gbps;
    }
  }
  // Where all of a node's NICs are lower, it is an older machine and not a broken one.
  const auto not_lower = [&](PortId id) {
    return fabric.ports[id].live() && nominal_gbps[id] == fabric.ports[id].line_gbps;
  };
  for (const std::vector<PortId>& ports : fabric.ports_of) {
    const auto live = std::count_if(ports.begin(), ports.end(), [&](PortId id) { return fabric.ports[id].live(); });
    if (live < 2 || std::any_of(ports.begin(), ports.end(), not_lower)) continue;
    for (const PortId id : ports) nominal_gbps[id] = fabric.ports[id].line_gbps;
  }
  return nominal_gbps;
}

}  // namespace

void group_like_ports(Fabric& fabric) {
  const std::vector<double> nominal_gbps = nominal_rates(fabric);
  std::map<std::tuple<NicKind, std::uint32_t, double, std::uint32_t>, std::uint32_t> groups;
  for (PortId id = 0; id < fabric.ports.size(); ++id) {
    Port& port = fabric.ports[id];
    if (!port.live()) continue;
    const bool rate_tells = !fabric.tcp && nominal_gbps[id] > 0;
    const std::tuple key(port.nic().kind, model_of(port.nic()), nominal_gbps[id], rate_tells ? no_rail : port.rail);
    port.group = groups.try_emplace(key, groups.size()).first->second;
    port.below_its_kind = port.line_gbps < 0.8 * nominal_gbps[id];
  }
  fabric.group_count = groups.size();
}

Norms::Norms(const Fabric& fabric) : fabric_(fabric), usual_(1), usual_of_(fabric.ports.size()) {
  for (const std::vector<PortId>& ports : counterparts(fabric)) {
    const auto usual = [&](const auto& property) {
      const Port* port = usual_port(fabric, ports, [&](const Port& each) { return property(each.nic()); });
      return port != nullptr ? &port->nic() : nullptr;
    };
    for (const PortId id : ports) usual_of_[id] = usual_.size();
    usual_.push_back({usual([](const Nic& nic) { return nic.rate_gbps.value_or(0); }),
                      usual([](const Nic& nic) { return nic.mtu_bytes.value_or(0); }),
                      usual([](const Nic& nic) { return std::string_view(nic.firmware); }), usual(pcie_gbps)});
  }
}

std::vector<Norms::Oddity> Norms::oddities(PortId port) const {
  const Nic& nic = fabric_.ports[port].nic();
  const Usual& usual = usual_[usual_of_[port]];
  std::vector<Oddity> found;
  if (nic.pci && node::pcie_degraded(*nic.pci)) {
    // Many a card sits in an older slot than it could use, and still fills its link.
    const bool matters = pcie_gbps(nic) < node::link_payload_gbps(nic).value_or(0) ||
                         (usual.pcie != nullptr && pcie_gbps(nic) < pcie_gbps(*usual.pcie));
    found.push_back({matters ? "degraded-pcie" : "", fmt::format("its PCIe link trained at {} where the card can do {}",
                                                                 node::describe_pcie_link(*nic.pci->link),
                                                                 node::describe_pcie_link(*nic.pci->max_link))});
  }
  if (usual.rate != nullptr && nic.rate_gbps && nic.rate_gbps < usual.rate->rate_gbps) {
    found.push_back({"odd-rate", fmt::format("its link runs at {:g} Gb/s where its counterparts run at {:g}",
                                             *nic.rate_gbps, *usual.rate->rate_gbps)});
  }
  if (usual.mtu != nullptr && nic.mtu_bytes && usual.mtu->mtu_bytes && nic.mtu_bytes != usual.mtu->mtu_bytes) {
    found.push_back({"odd-mtu", fmt::format("its MTU is {} where its counterparts have {}", *nic.mtu_bytes,
                                            *usual.mtu->mtu_bytes)});
  }
  if (usual.firmware != nullptr && nic.firmware != usual.firmware->firmware) {
    found.push_back(
        {"", fmt::format("its firmware is {} where its counterparts have {}", nic.firmware, usual.firmware->firmware)});
  }
  return found;
}

}  // namespace rdma_probe::plan
