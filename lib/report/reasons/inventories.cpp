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
  std::string text = fmt::format("{} has {}.", node.name, usable.empty() ? "none that fits" : join(usable, ", "));
  if (others.empty()) return text;
  return fmt::format("{} Its other NICs need transport {}.", text, join({others.begin(), others.end()}, " or "));
}

Words message_words(std::string problem, std::string_view text, const char* usual_next_step) {
  const Message message(text);
  return {std::move(problem), {"The cause: " + message.facts}, message.advice.value_or(usual_next_step)};
}

Words port_down_words(const Fabric& fabric, const Conclusion& conclusion) {
  const Nic& nic = fabric.ports[conclusion.port].nic();
  if (conclusion.part == Part::rail) {
    const std::string problem = fmt::format("The port is not active on {}.", nodes_of(fabric, conclusion.members));
    if (conclusion.severity == Severity::fault) {
      return {problem,
              {fmt::format("Each node must have {}.", counted(fabric.settings.rails.value_or(0), "good NIC"))},
              "Check the rail's switch and subnet manager."};
    }
    return {
        problem, {"It is similar to the ports that work."}, "If it should be up, set --rails to make that a fault."};
  }
  if (nic.state == "init" || nic.state == "armed") {
    return {"The port has a link, but no subnet manager has brought it up.",
            {fmt::format("It is in state {}.", nic.state)},
            "Check with `sminfo` that a subnet manager runs."};
  }
  const bool has_interface = !nic.netdev.empty() && nic.kind != NicKind::infiniband;
  return {
      "The port is down.",
      {},
      fmt::format("Check its cable and switch port{}.", has_interface ? ", and that " + nic.netdev + " is up" : "")};
}

Words missing_words(const Fabric& fabric, const Conclusion& conclusion) {
  const std::string next_step = "Look for the card in `lspci` and in the kernel's log.";
  if (conclusion.peer == no_port) {
    return {fmt::format("{} fewer good NICs than the {} that --rails asks for.",
                        conclusion.part == Part::node ? "It has" : "Every node has", fabric.settings.rails.value_or(0)),
            {},
            next_step};
  }
  const fabric::Rail& rail = fabric.rail_of(conclusion.peer);
  const Nic& nic = fabric.ports[conclusion.peer].nic();
  return {"The node lacks a NIC that others have.",
          {fmt::format("{} of {} nodes have one similar to {}{}.", rail.ports.size() + rail.unready_count,
                       fabric.nodes.size(), fabric.label(conclusion.peer), nic.pci ? " at " + nic.pci->address : "")},
          next_step};
}

// Each has one ground, which also serves as evidence in the NIC's other findings.
Words oddity_words(const Fabric& fabric, const Conclusion& conclusion) {
  const Nic& nic = fabric.ports[conclusion.port].nic();
  const fabric::PeerGroup& group = fabric.peer_group_of(conclusion.port);
  if (conclusion.cause == Cause::odd_rate) {
    return {"Its link came up at an unusual rate.",
            {fmt::format("Its link runs at {}, against {} on similar NICs.", rate_text(*nic.rate_gbps),
                         rate_text(*group.usual_rate->rate_gbps))},
            "Check its switch port's speed. Reseat or replace its cable."};
  }
  if (conclusion.cause == Cause::odd_mtu) {
    return {"It has an unusual MTU.",
            {fmt::format("Its MTU is {}, against {} on similar NICs.", *nic.mtu_bytes, *group.usual_mtu->mtu_bytes)},
            "Set one MTU on all of the rail's NICs and switch ports."};
  }
  if (conclusion.cause == Cause::degraded_bond) {
    return {"Its bond has lost a member.",
            {node::describe_lost_members(nic.bond.value_or(Bond{})).value_or("") + "."},
            "Check that member's cable and switch port."};
  }
  const PcieUplink* uplink = node::degraded_uplink(*nic.pci);
  return {"Its PCIe path is slower than it could be.",
          {uplink != nullptr
               ? sentence(node::describe_degraded_uplink(*uplink))
               : fmt::format("Its PCIe link trained at {}, and the card can do {}.",
                             node::describe_pcie_link(*nic.pci->link), node::describe_pcie_link(*nic.pci->max_link))},
          "Reseat the card and its riser."};
}

Words narrow_gpu_link_words(const Inventory& node) {
  Words words{"A GPU's PCIe path is narrower than it could be.", {}, "Reseat the GPU and its riser."};
  for (const std::string& link : node::narrow_gpu_links(node)) words.grounds.push_back(sentence(link));
  return words;
}

}  // namespace

Words inventory_words(const Fabric& fabric, const Conclusion& conclusion) {
  const std::string_view things = fabric.tcp ? "interface with an address of its own" : "RDMA device";
  switch (conclusion.cause) {
    case Cause::absent:
      return message_words("It was not tested.", fabric.nodes[conclusion.node].absence->reason,
                           "Read the node's slurmd log, and run the probe again.");
    case Cause::interrupted:
      return {"The run was stopped before it finished.", {}, "Run it again."};
    case Cause::unknown_device:
      return {
          fmt::format("No node has a device or interface '{}' for this transport.", join(fabric.unknown_names, "', '")),
          {describe_choices(fabric, fabric.nodes[conclusion.node])},
          "Correct the name in --dev or --netdev."};
    case Cause::no_device:
      return {fmt::format("{} {} that the settings allow.",
                          conclusion.part == Part::node ? "It has no" : "No node has an", things),
              {describe_choices(fabric, fabric.nodes[conclusion.node])},
              "Check --dev, --netdev, --transport and NCCL_IB_HCA against `rdma-probe devices`."};
    case Cause::no_rdma_device:
      return {"It has no RDMA device.",
              {"Other nodes have one."},
              "Check that the driver is loaded, and that `lspci` still shows the card."};
    case Cause::port_down:
      return port_down_words(fabric, conclusion);
    case Cause::no_address:
      return message_words("It has no address that the run can use.",
                           node::explain_no_address(fabric.ports[conclusion.port].nic(), fabric.wishes()),
                           "Check `ip address` on the node.");
    case Cause::unusable:
      return message_words("It cannot be opened.", fabric.ports[conclusion.port].entry->unusable.value_or(""),
                           "Run `rdma-probe doctor` on the node.");
    case Cause::missing:
      return missing_words(fabric, conclusion);
    case Cause::no_peer:
      return {conclusion.part == Part::nic ? "No other node has a working NIC to pair it with."
                                           : "No two nodes have NICs of a kind that could be paired.",
              {},
              "Rescan with similar nodes."};
    case Cause::no_gpudirect:
      return no_gpudirect_words(fabric, conclusion);
    case Cause::other_partition:
      return other_partition_words(fabric, conclusion);
    case Cause::narrow_gpu_link:
      return narrow_gpu_link_words(fabric.nodes[conclusion.node]);
    case Cause::misconfigured:
      return {"Its traffic can arrive on the wrong interface.",
              {"Two of its interfaces are in one network, and answer each other's ARP requests."},
              "Set net.ipv4.conf.all.arp_ignore=1 and arp_announce=2 with sysctl."};
    default:
      return oddity_words(fabric, conclusion);
  }
}

}  // namespace rdma_probe::report
