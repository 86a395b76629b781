#include <fmt/format.h>

#include <set>

#include "base/text.hpp"
#include "node/netdevs.hpp"
#include "node/rates.hpp"
#include "report/reasons/reasons.hpp"
#include "report/wording.hpp"

namespace rdma_probe::report {
namespace {

using fabric::Fabric;

std::string describe_choices(const Fabric& fabric, const Inventory& node) {
  std::vector<std::string> usable;
  std::set<std::string> others;
  for (const InventoryNic& entry : node.nics) {
    const Nic& nic = entry.nic;
    const std::string name = node::device_label(nic.name, nic.port);
    if (fabric.drives(nic.kind)) {
      usable.push_back(nic.is_rdma() && !nic.netdev.empty() ? fmt::format("{} ({})", name, nic.netdev) : name);
    } else if (nic.kind != NicKind::other) {
      others.insert(nic.kind == NicKind::ethernet ? "tcp" : nic.kind == NicKind::efa ? "srd" : "rc");
    }
  }
  std::string text = fmt::format("{} has {}", node.name, usable.empty() ? "none that fits" : join(usable, ", "));
  if (others.empty()) return text;
  return fmt::format("{}; its other NICs need transport {}", text, join({others.begin(), others.end()}, " or "));
}

std::string port_down_reason(const Fabric& fabric, const Conclusion& conclusion) {
  const Nic& nic = fabric.ports[conclusion.port].nic();
  if (conclusion.part == Part::rail) {
    const std::string where = fmt::format("the port is not active on {}", nodes_of(fabric, conclusion.members));
    if (conclusion.severity == Severity::fault) {
      return fmt::format("{}, and each node must have {}; check the rail's switch and subnet manager", where,
                         counted(fabric.settings.rails.value_or(0), "good NIC"));
    }
    return where + ", although it is like the working ones; if it should be up, set rails to make that a fault";
  }
  if (nic.state == "init" || nic.state == "armed") {
    return fmt::format(
        "the port is in state {}: it has a link, but no subnet manager has brought it up; check that one runs (sminfo)",
        nic.state);
  }
  const bool has_interface = !nic.netdev.empty() && nic.kind != NicKind::infiniband;
  return "the port is down; check its cable and switch port" +
         (has_interface ? ", and that " + nic.netdev + " is up" : "");
}

std::string missing_reason(const Fabric& fabric, const Conclusion& conclusion) {
  constexpr std::string_view advice = "check lspci and the kernel's log";
  if (conclusion.peer == no_port) {
    return fmt::format("{} fewer good NICs than the {} that --rails asks for; {}",
                       conclusion.part == Part::node ? "it has" : "every node has", fabric.settings.rails.value_or(0),
                       advice);
  }
  const fabric::Rail& rail = fabric.rail_of(conclusion.peer);
  const Nic& nic = fabric.ports[conclusion.peer].nic();
  return fmt::format("{} of {} nodes have a NIC like {}{}, and this one does not; {}",
                     rail.ports.size() + rail.unready_count, fabric.nodes.size(), fabric.label(conclusion.peer),
                     nic.pci ? " at " + nic.pci->address : "", advice);
}

std::string oddity_reason(const Fabric& fabric, const Conclusion& conclusion) {
  const Nic& nic = fabric.ports[conclusion.port].nic();
  const fabric::PeerGroup& group = fabric.peer_group_of(conclusion.port);
  if (conclusion.cause == Cause::odd_rate) {
    return fmt::format("its link runs at {} where its counterparts run at {}", rate_text(*nic.rate_gbps),
                       rate_text(*group.usual_rate->rate_gbps));
  }
  if (conclusion.cause == Cause::odd_mtu) {
    return fmt::format("its MTU is {} where its counterparts have {}", *nic.mtu_bytes, *group.usual_mtu->mtu_bytes);
  }
  if (conclusion.cause == Cause::degraded_bond) {
    return node::describe_lost_members(nic.bond.value_or(Bond{})).value_or("") +
           "; check that cable and its switch port";
  }
  if (const PcieUplink* uplink = node::degraded_uplink(*nic.pci)) return node::describe_degraded_uplink(*uplink);
  return fmt::format("its PCIe link trained at {} where the card can do {}", node::describe_pcie_link(*nic.pci->link),
                     node::describe_pcie_link(*nic.pci->max_link));
}

}  // namespace

std::string inventory_reason(const Fabric& fabric, const Conclusion& conclusion) {
  const std::string_view things = fabric.tcp ? "interface with an address of its own" : "RDMA device";
  switch (conclusion.cause) {
    case Cause::absent:
      return fabric.nodes[conclusion.node].absence->reason;
    case Cause::interrupted:
      return "the run was stopped before it finished";
    case Cause::unknown_device:
      return fmt::format("no node has a device or interface '{}' for this transport; {}",
                         join(fabric.unknown_names, "', '"), describe_choices(fabric, fabric.nodes[conclusion.node]));
    case Cause::no_device:
      return fmt::format("{} {} that the settings allow; {}",
                         conclusion.part == Part::node ? "it has no" : "no node has an", things,
                         describe_choices(fabric, fabric.nodes[conclusion.node]));
    case Cause::no_rdma_device:
      return "it has no RDMA device, while other nodes do; check that the driver is loaded and that lspci still shows "
             "the card";
    case Cause::port_down:
      return port_down_reason(fabric, conclusion);
    case Cause::no_address:
      return node::explain_no_address(fabric.ports[conclusion.port].nic(), fabric.wishes());
    case Cause::unusable:
      return fabric.ports[conclusion.port].entry->unusable.value_or("");
    case Cause::missing:
      return missing_reason(fabric, conclusion);
    case Cause::no_peer:
      return conclusion.part == Part::nic ? "no other node has a working NIC to pair it with"
                                          : "no two nodes have NICs of a kind that could be paired";
    case Cause::no_gpudirect:
      return no_gpudirect_reason(fabric, conclusion);
    case Cause::other_partition:
      return other_partition_reason(fabric, conclusion);
    case Cause::narrow_gpu_link:
      return join(node::narrow_gpu_links(fabric.nodes[conclusion.node]), "; ");
    case Cause::misconfigured:
      return "two of its interfaces are in one network and answer each other's ARP requests, so traffic can arrive on "
             "the wrong one; set net.ipv4.conf.all.arp_ignore=1 and arp_announce=2 with sysctl";
    default:
      return oddity_reason(fabric, conclusion);
  }
}

}  // namespace rdma_probe::report
