#include "plan/selection.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/text.hpp"
#include "node/rates.hpp"
#include "node/selection.hpp"

namespace rdma_probe::plan {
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

bool has_rdma(const Inventory& node) {
  return std::any_of(node.nics.begin(), node.nics.end(), [](const InventoryNic& entry) { return entry.nic.is_rdma(); });
}

bool transport_drives(const Fabric& fabric, NicKind kind) {
  if (fabric.tcp || kind == NicKind::ethernet) return fabric.tcp && kind == NicKind::ethernet;
  if (kind == NicKind::other) return false;
  return !fabric.settings.transport || (fabric.settings.transport == Transport::srd) == (kind == NicKind::efa);
}

std::string describe_choices(const Fabric& fabric, const Inventory& node) {
  std::vector<std::string> usable;
  std::set<std::string> others;
  for (const InventoryNic& entry : node.nics) {
    const Nic& nic = entry.nic;
    const std::string name = node::device_label(nic.name, nic.port);
    if (!transport_drives(fabric, nic.kind)) {
      others.insert(nic.kind == NicKind::ethernet ? "tcp" : nic.kind == NicKind::efa ? "srd" : "rc");
      if (nic.kind == NicKind::other) others.erase("rc");
    } else {
      usable.push_back(nic.is_rdma() && !nic.netdev.empty() ? fmt::format("{} ({})", name, nic.netdev) : name);
    }
  }
  std::string text = fmt::format("{} has {}", node.name, usable.empty() ? "none that fits" : join(usable, ", "));
  if (others.empty()) return text;
  return fmt::format("{}; its other NICs need transport {}", text, join({others.begin(), others.end()}, " or "));
}

// Every host has a docker0 with the same address, and an interface with a link-local one alone leads nowhere.
void drop_local_interfaces(Fabric& fabric) {
  const auto address_of = [](const Port& port) -> const NicAddress* {
    const auto best = node::best_address(port.nic());
    return best && !node::is_link_local(port.nic().addresses[*best]) ? &port.nic().addresses[*best] : nullptr;
  };
  std::erase_if(fabric.ports, [&](const Port& port) { return address_of(port) == nullptr; });

  std::unordered_map<std::string_view, std::uint32_t> uses;
  for (const Port& port : fabric.ports) ++uses[address_of(port)->text];
  const auto repeats = [&](const Port& port) { return uses[address_of(port)->text] > 1; };
  // Where every address repeats, the nodes are one machine.
  if (!std::all_of(fabric.ports.begin(), fabric.ports.end(), repeats)) std::erase_if(fabric.ports, repeats);
}

void examine_ports(Fabric& fabric) {
  const node::AddressWishes wishes = fabric.wishes();
  std::unordered_map<std::string, std::uint32_t> subnets{{"", 0}};
  for (PortId id = 0; id < fabric.ports.size(); ++id) {
    Port& port = fabric.ports[id];
    const Nic& nic = port.nic();
    const auto address = node::best_address(nic, wishes);
    port.readiness = !nic.active() && nic.state != "unknown" ? Readiness::down
                     : port.entry->unusable                  ? Readiness::unusable
                     : !address                              ? Readiness::no_address
                                                             : Readiness::ready;
    if (address)
      port.subnet = subnets.try_emplace(node::subnet_of(nic.addresses[*address]), subnets.size()).first->second;
    port.line_gbps = node::line_rate_gbps(nic).value_or(0);
    fabric.ports_of[port.ref.node].push_back(id);
  }
}

void explain_empty_nodes(const Fabric& fabric, const std::vector<std::string>& unknown_names, Remarks& remarks) {
  const auto present = [](const Inventory& node) { return !node.absence; };
  const auto example = std::find_if(fabric.nodes.begin(), fabric.nodes.end(), present);
  if (example == fabric.nodes.end()) return;
  const std::string_view things = fabric.tcp ? "interface with an address of its own" : "RDMA device";
  if (!unknown_names.empty()) {
    remarks.could_not_test(
        about_fabric("unknown-device", fmt::format("no node has a device or interface '{}' for this transport; {}",
                                                   join(unknown_names, "', '"), describe_choices(fabric, *example))));
  } else if (fabric.ports.empty()) {
    remarks.could_not_test(about_fabric("no-device", fmt::format("no node has an {} that the settings allow; {}",
                                                                 things, describe_choices(fabric, *example))));
  }
  if (fabric.ports.empty()) return;

  for (std::size_t index = 0; index < fabric.nodes.size(); ++index) {
    const Inventory& node = fabric.nodes[index];
    if (node.absence || !fabric.ports_of[index].empty()) continue;
    if (!fabric.tcp && !has_rdma(node)) {
      remarks.fault(about_node(node.name, "no-rdma-device",
                               "it has no RDMA device, while other nodes do; check that the driver is loaded and "
                               "that lspci still shows the card"));
    } else {
      remarks.could_not_test(
          about_node(node.name, "no-device",
                     fmt::format("it has no {} that the settings allow; {}", things, describe_choices(fabric, node))));
    }
  }
}

}  // namespace

void select_ports(Fabric& fabric, Remarks& remarks) {
  const auto& nodes = fabric.nodes;
  const std::optional<Transport> asked = fabric.settings.transport;
  fabric.tcp = asked ? asked == Transport::tcp : std::none_of(nodes.begin(), nodes.end(), has_rdma);

  NameFilter filter(fabric.settings);
  for (std::uint32_t node = 0; node < nodes.size(); ++node) {
    if (nodes[node].absence) continue;
    for (std::uint32_t index = 0; index < nodes[node].nics.size(); ++index) {
      const InventoryNic& entry = nodes[node].nics[index];
      if (transport_drives(fabric, entry.nic.kind) && filter.allows(entry.nic)) {
        fabric.ports.push_back({{node, index}, &entry});
      }
    }
  }
  if (fabric.tcp && !fabric.named_by_user()) drop_local_interfaces(fabric);
  if (fabric.tcp && !asked && !fabric.ports.empty()) remarks.note("TCP was used because no node has an RDMA device.");
  examine_ports(fabric);
  explain_empty_nodes(fabric, filter.unknown_names(), remarks);
}

}  // namespace rdma_probe::plan
