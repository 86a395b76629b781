// What a vendor asks for first: which card, with which firmware, in which machine, on which switch port.

#include <fmt/format.h>

#include <map>
#include <set>

#include "base/hostlist.hpp"
#include "base/text.hpp"
#include "node/rates.hpp"
#include "report/html/markup.hpp"
#include "report/html/pictures.hpp"
#include "report/standing.hpp"
#include "report/wording.hpp"

namespace rdma_probe::report {
namespace {

constexpr std::size_t most_open_parts = 6;
constexpr std::size_t most_parts = 128;

template <class Number>
std::string number_text(const std::optional<Number>& number, std::string_view unit = "") {
  return number ? fmt::format("{}{}", *number, unit) : "";
}

std::string kind_text(const Nic& nic) {
  constexpr std::array names{std::pair(NicKind::infiniband, "InfiniBand"), std::pair(NicKind::roce, "RoCE"),
                             std::pair(NicKind::iwarp, "iWARP"), std::pair(NicKind::efa, "EFA"),
                             std::pair(NicKind::ethernet, "Ethernet")};
  const auto found = std::find_if(names.begin(), names.end(), [&](const auto& name) { return name.first == nic.kind; });
  return found == names.end() ? "" : found->second;
}

std::string link_rate_text(const Nic& nic) { return nic.rate_gbps ? rate_text(*nic.rate_gbps) : ""; }

std::string pcie_text(const PciFunction& pci) {
  if (!pci.link) return "";
  return node::describe_pcie_link(*pci.link) +
         (pci.max_link ? "; the card can do " + node::describe_pcie_link(*pci.max_link) : "");
}

std::string addresses_text(const InventoryNic& entry) {
  std::vector<std::string> texts;
  for (const std::uint32_t index : entry.summary.used_addresses) {
    const NicAddress& address = entry.nic.addresses[index];
    texts.push_back(address.text + (address.gid_index ? fmt::format(" (GID {})", *address.gid_index) : ""));
  }
  return join(texts, ", ");
}

std::string cable_text(const std::optional<model::SwitchPort>& place) {
  if (!place) return "";
  const std::string port = place->name.value_or(number_text(place->port));
  return place->switches.back() + (port.empty() ? "" : ", port " + port);
}

// Those of the node itself, or with `device` those of that NIC.
void add_settings(const Inventory& node, const std::optional<std::string>& device, Facts& facts) {
  for (const HostSetting& setting : node.settings.value_or(std::vector<HostSetting>())) {
    const bool applies = device ? std::ranges::count(setting.devices, *device) > 0 : setting.devices.empty();
    // The NIC's own rows have these.
    if (!applies || setting.name == Setting::firmware) continue;
    const std::optional<Setting> known = setting.name.known();
    std::string label = known ? std::string(traits_of(*known).label) : setting.name.name();
    if (label.starts_with("the ")) label.erase(0, 4);
    facts.emplace_back(to_upper(label.substr(0, 1)) + label.substr(std::min<std::size_t>(1, label.size())),
                       setting.value);
  }
}

std::string nic_html(const RunRecord& report, NicRef ref) {
  const InventoryNic& entry = report.nodes[ref.node].nics[ref.nic];
  const Nic& nic = entry.nic;
  const CardIdentity card = nic.card.value_or(CardIdentity{});
  const PciFunction pci = nic.pci.value_or(PciFunction{});
  Facts facts{{"Model", card.model.value_or("")},
              {"Part number", card.part_number.value_or("")},
              {"Serial number", card.serial.value_or("")},
              {"Board", card.board_id.value_or("")},
              {"Firmware", nic.firmware},
              {"Kernel module", nic.driver.value_or("")},
              {"GUID", card.guid.value_or("")},
              {"MAC", card.mac.value_or("")},
              {"PCI address", pci.address},
              {"PCI ID", pci.vendor_id != 0 ? fmt::format("{:04x}:{:04x}", pci.vendor_id, pci.device_id) : ""},
              {"Slot", card.slot.value_or("")},
              {"PCIe link", pcie_text(pci)},
              {"NUMA node", number_text(nic.numa_node)},
              {"Kind", kind_text(nic)},
              {"State", nic.state},
              {"Link rate", link_rate_text(nic) + (nic.lanes.empty() ? "" : " (" + nic.lanes + ")")},
              {"MTU", number_text(nic.mtu_bytes, " B")},
              {"Interface", nic.netdev},
              {"Address", addresses_text(entry)},
              {"LID", number_text(nic.lid)},
              {"Cabled to", cable_text(entry.switch_port)},
              {"Link downs since boot", number_text(entry.link_down_count)}};
  add_settings(report.nodes[ref.node], device_label(nic), facts);
  return facts_html("NIC " + nic_label(report, ref), facts);
}

std::string node_html(const Inventory& node) {
  const std::size_t gpu_count = node.gpus.size() + node.amd_gpus.size();
  Facts facts{{"Machine ID", node.machine_id},
              {"Switches above it", join(node.switches, ", ")},
              {"GPUs", gpu_count > 0 ? std::to_string(gpu_count) : ""}};
  add_settings(node, std::nullopt, facts);
  return facts_html("Node " + node.name, facts);
}

// In the order of the findings, so that the faults come first.
std::string named_parts_html(const RunRecord& report) {
  const NamedNics named(report);
  std::set<NicRef> nics;
  std::set<std::uint32_t> nodes;
  std::vector<std::string> parts;
  const auto add_node = [&](std::optional<std::uint32_t> node) {
    if (node && nodes.insert(*node).second && parts.size() < most_parts)
      parts.push_back(node_html(report.nodes[*node]));
  };
  for (const std::vector<Finding>* list : {&report.findings, &report.warnings}) {
    for (const Finding& finding : *list) {
      // A doubt about a node says nothing of its cards.
      const bool of_cards = finding.device || list == &report.findings;
      for (const NicRef nic : of_cards ? nics_named_by(named, finding) : std::vector<NicRef>()) {
        if (nics.insert(nic).second && parts.size() < most_parts) parts.push_back(nic_html(report, nic));
      }
      if (finding.node) add_node(named.node(*finding.node));
      if (finding.peer) add_node(named.node(finding.peer->node));
    }
  }
  std::array<std::string, 2> rows;
  for (std::size_t index = 0; index < parts.size(); ++index) rows[index < most_open_parts ? 0 : 1] += parts[index];
  const std::size_t left_out = nics.size() + nodes.size() - parts.size();
  return side_by_side_html(rows[0]) +
         folded_html(fmt::format("{} more", parts.size() - most_open_parts), side_by_side_html(rows[1])) +
         (left_out > 0 ? text_element("p", fmt::format("The JSON report describes the other {}.", left_out)) : "");
}

Table all_nics_table(const RunRecord& report) {
  constexpr std::size_t longest_host_list = 60;
  struct Group {
    std::size_t count = 0;
    std::set<std::string> nodes;
  };
  std::map<std::vector<std::string>, Group> groups;
  for (const NicRef ref : report.nics()) {
    const Nic& nic = report.nic(ref);
    Group& group = groups[{nic.card ? nic.card->model.value_or("") : "", kind_text(nic), nic.firmware,
                           link_rate_text(nic), number_text(nic.mtu_bytes, " B")}];
    ++group.count;
    group.nodes.insert(report.nodes[ref.node].name);
  }
  Table table{"All the NICs of the run",
              {{"Model", Align::left},
               {"Kind", Align::left},
               {"Firmware", Align::left},
               {"Link rate"},
               {"MTU"},
               {"NICs"},
               {"Nodes", Align::left}}};
  for (const auto& [cells, group] : groups) {
    const std::string nodes = fold_hostlist({group.nodes.begin(), group.nodes.end()});
    std::vector<std::string>& row = table.rows.emplace_back(cells);
    row.push_back(std::to_string(group.count));
    row.push_back(nodes.size() <= longest_host_list ? nodes : counted(group.nodes.size(), "node"));
  }
  return table;
}

}  // namespace

std::string inventory_html(const RunRecord& report) {
  return named_parts_html(report) + table_html(all_nics_table(report));
}

}  // namespace rdma_probe::report
