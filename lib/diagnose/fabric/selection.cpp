#include "fabric/steps.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "node/rates.hpp"
#include "node/selection.hpp"

namespace rdma_probe::fabric {
namespace {

// What `dev`, `netdev` and the port setting let through.
class NameFilter {
 public:
  explicit NameFilter(const PlanSettings& settings)
      : devices_(node::parse_port_patterns(settings.devices)), port_(settings.port) {
    for (const std::string& name : settings.netdevs) netdevs_.push_back({name, name});
  }

  bool allows(const Nic& nic) {
    const auto is_device = [&](const node::PortPattern& p) { return p.matches(nic); };
    const auto is_netdev = [&](const node::PortPattern& p) {
      return p.name == nic.netdev || (!nic.is_rdma() && p.name == nic.name) ||
             std::any_of(nic.addresses.begin(), nic.addresses.end(), [&](auto& a) { return a.netdev == p.name; });
    };
    const bool by_device = mark(devices_.wanted, is_device) || devices_.wanted.empty();
    const bool by_netdev = mark(netdevs_, is_netdev) || netdevs_.empty();
    return by_device && by_netdev && !mark(devices_.excluded, is_device) &&
           (!port_ || !nic.is_rdma() || port_ == nic.port);
  }
  bool names_port(const Nic& nic) const { return port_ || node::names_port(devices_.wanted, nic); }

  std::vector<std::string> unknown_names() const {
    std::vector<std::string> names;
    for (const auto* patterns : {&devices_.wanted, &netdevs_}) {
      for (const node::PortPattern& pattern : *patterns) {
        if (!matched_.contains(&pattern)) names.push_back(pattern.text);
      }
    }
    return names;
  }

 private:
  template <class Matches>
  bool mark(const std::vector<node::PortPattern>& patterns, const Matches& matches) {
    bool any = false;
    for (const node::PortPattern& pattern : patterns) {
      if (!matches(pattern)) continue;
      any = true;
      matched_.insert(&pattern);
    }
    return any;
  }

  node::PortPatterns devices_;
  std::vector<node::PortPattern> netdevs_;
  std::set<const node::PortPattern*> matched_;
  std::optional<int> port_;
};

// Every host has a docker0 with the same address, and an interface with a link-local one alone leads nowhere. The job
// may also have said which ones it uses.
void drop_local_interfaces(Fabric& fabric) {
  const auto address_of = [](const Port& port) -> const NicAddress* {
    const auto best = node::best_address(port.nic());
    return best && !node::is_link_local(port.nic().addresses[*best]) ? &port.nic().addresses[*best] : nullptr;
  };
  std::erase_if(fabric.ports,
                [&](const Port& port) { return address_of(port) == nullptr || port.entry->used_by_job == false; });

  std::unordered_map<std::string_view, std::uint32_t> uses;
  for (const Port& port : fabric.ports) ++uses[address_of(port)->text];
  const auto repeats = [&](const Port& port) { return uses[address_of(port)->text] > 1; };
  // Where every address repeats, the nodes are one machine.
  if (!std::all_of(fabric.ports.begin(), fabric.ports.end(), repeats)) std::erase_if(fabric.ports, repeats);
}

// A node cannot always tell a plane that has died from a port that never worked, but the other nodes show it.
void drop_unused_ports(Fabric& fabric, const NameFilter& filter) {
  if (std::none_of(fabric.ports.begin(), fabric.ports.end(),
                   [](const Port& port) { return port.nic().unused == true; }))
    return;
  std::set<std::pair<std::string_view, int>> in_use;
  for (const Port& port : fabric.ports) {
    if (port.nic().active()) in_use.emplace(port.nic().name, port.nic().port);
  }
  std::erase_if(fabric.ports, [&](const Port& port) {
    const Nic& nic = port.nic();
    return nic.unused == true && !filter.names_port(nic) && !in_use.contains({nic.name, nic.port});
  });
}

// Peers then learn this port's address from whichever NIC answers first, and send to the wrong one.
bool another_answers_arp(const Inventory& node, const NicAddress& address) {
  if (address.text.find(':') != std::string::npos) return false;
  return std::any_of(node.nics.begin(), node.nics.end(), [&](const InventoryNic& other) {
    return other.answers_any_arp && other.nic.active() && other.nic.netdev != address.netdev &&
           std::any_of(other.nic.addresses.begin(), other.nic.addresses.end(), [&](const NicAddress& theirs) {
             return theirs.text != address.text && node::subnet_of(theirs) == node::subnet_of(address);
           });
  });
}

// Where the inventories are not known, a NIC had an address if it was on a rail or was measured.
void take_addresses_from_results(Fabric& fabric) {
  PerNic<char> measured(fabric.run);
  for (const Trial& trial : fabric.run.trials)
    measured[trial.measurement.server] = measured[trial.measurement.client] = 1;
  for (Port& port : fabric.ports) {
    if (!port.entry->summary.rail && measured[port.ref] == 0) port.readiness = Readiness::no_address;
  }
  if (fabric.tcp) std::erase_if(fabric.ports, [](const Port& port) { return port.readiness == Readiness::no_address; });
}

void examine_ports(Fabric& fabric) {
  const node::AddressWishes wishes = fabric.wishes();
  std::unordered_map<std::string, std::uint32_t> subnets{{"", 0}};
  for (PortId id = 0; id < fabric.ports.size(); ++id) {
    Port& port = fabric.ports[id];
    const Nic& nic = port.nic();
    const auto address = node::best_address(nic, wishes);
    const NicSummary& seen = port.entry->summary;
    const bool has_address = fabric.run.complete ? address.has_value() : port.readiness == Readiness::ready;
    port.readiness = !nic.active() && nic.state != "unknown" && !nic.state.empty() ? Readiness::down
                     : port.entry->unusable                                        ? Readiness::unusable
                     : !has_address                                                ? Readiness::no_address
                                                                                   : Readiness::ready;
    const auto number = [&](const std::string& subnet) {
      return subnets.try_emplace(subnet, subnets.size()).first->second;
    };
    if (!fabric.run.complete) {
      // Only the rail that a NIC was on says which network it is in.
      port.subnet = seen.rail ? number(std::to_string(*seen.rail)) : 0;
    } else if (address) {
      port.subnet = number(node::subnet_of(nic.addresses[*address]));
      port.arp_flux = another_answers_arp(fabric.nodes[port.ref.node], nic.addresses[*address]);
    }
    port.transport = fabric.tcp ? Transport::tcp : nic.kind == NicKind::efa ? Transport::srd : Transport::rc;
    port.line_gbps = (fabric.run.complete ? node::line_rate_gbps(nic) : seen.line_rate_gbps).value_or(0);
    fabric.ports_of[port.ref.node].push_back(id);
  }
}

}  // namespace

void select_ports(Fabric& fabric) {
  const auto& nodes = fabric.nodes;
  const std::optional<Transport> asked = fabric.settings.transport;
  fabric.tcp = asked ? asked == Transport::tcp : std::none_of(nodes.begin(), nodes.end(), has_rdma);

  NameFilter filter(fabric.settings);
  for (std::uint32_t node = 0; node < nodes.size(); ++node) {
    if (nodes[node].absence) continue;
    for (std::uint32_t index = 0; index < nodes[node].nics.size(); ++index) {
      const InventoryNic& entry = nodes[node].nics[index];
      if (!fabric.run.complete || (fabric.drives(entry.nic.kind) && filter.allows(entry.nic))) {
        fabric.ports.push_back({{node, index}, &entry});
      }
    }
  }
  if (!fabric.run.complete) {
    take_addresses_from_results(fabric);
  } else if (!fabric.named_by_user()) {
    fabric.tcp ? drop_local_interfaces(fabric) : keep_job_ports(fabric);
  }
  drop_unused_ports(fabric, filter);
  examine_ports(fabric);
  fabric.unknown_names = filter.unknown_names();
}

}  // namespace rdma_probe::fabric
