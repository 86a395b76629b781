#include "nodeconf/fold.hpp"

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "base/hostlist.hpp"
#include "base/text.hpp"

namespace rdma_probe::nodeconf {
namespace {

struct ListedNode {
  std::string name;
  std::optional<std::string> address;
  std::optional<std::uint64_t> memory_mib;
  std::vector<SlurmLine> lines;  // without NodeName and NodeAddr, and with RealMemory's value blanked
  std::string likeness;          // their text
};

using NodeGroup = std::vector<const ListedNode*>;  // by rising memory

// Takes away srun's "12: " labels, and blanks the messages of a stderr that was mixed in, so line numbers stay.
std::string without_labels(std::string_view text) {
  std::string bare;
  while (!text.empty()) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    const std::size_t colon = line.find(':');
    if (colon != std::string_view::npos && parse_number<unsigned>(trim(line.substr(0, colon))))
      line.remove_prefix(colon + 1);
    if (!trim(line).starts_with("slurm-nodeconf: note:")) bare += line;
    bare += '\n';
  }
  return bare;
}

void add_line(ListedNode& node, const SlurmLine& whole, const std::optional<std::string>& address) {
  SlurmLine line;
  std::optional<std::uint64_t> memory_mib;
  for (const SlurmSetting& setting : whole.settings) {
    const std::string key = to_lower(setting.key);
    if (key == "realmemory") {
      memory_mib = parse_number<std::uint64_t>(setting.value);
      if (!memory_mib) throw UsageError("{}: RealMemory={} is not a number", whole.place, printable(setting.value));
      line.add("RealMemory", "");
    } else if (key != "nodename" && key != "nodeaddr") {
      line.settings.push_back(setting);
    }
  }
  // Several tasks on a node repeat its lines; anything else is two machines under one name.
  const auto same = [&](const SlurmLine& known) { return known.settings == line.settings; };
  const bool repeated = std::any_of(node.lines.begin(), node.lines.end(), same);
  const bool other_memory = memory_mib && node.memory_mib && (!repeated || memory_mib != node.memory_mib);
  if (other_memory || (address && node.address && address != node.address)) {
    throw UsageError("{}: {} is described twice, and differently; give each machine its own name", whole.place,
                     node.name);
  }
  if (address) node.address = address;
  if (memory_mib) node.memory_mib = memory_mib;
  if (repeated) return;
  node.likeness += to_lower(line.text()) + "\n";
  node.lines.push_back(std::move(line));
}

std::map<std::string, ListedNode> read_listed_nodes(std::string_view text, std::string_view origin) {
  std::map<std::string, ListedNode> nodes;
  for (const SlurmLine& line : parse_slurm_config(without_labels(text), origin).lines) {
    const std::string list = line.find("NodeName").value_or("");
    if (list.empty() || to_lower(list) == "default") {
      throw UsageError(
          "{}: this is not the line of a node; fold takes what 'slurm-nodeconf slurm.conf' or 'gres.conf' prints",
          line.place);
    }
    const auto names = expand_hostlist(list);
    const auto addresses = expand_hostlist(line.find("NodeAddr").value_or(""));
    if (!addresses.empty() && addresses.size() != names.size()) {
      throw UsageError("{}: NodeAddr has {} addresses for {} nodes", line.place, addresses.size(), names.size());
    }
    for (std::size_t i = 0; i < names.size(); ++i) {
      ListedNode& node = nodes.try_emplace(names[i], ListedNode{.name = names[i]}).first->second;
      add_line(node, line, addresses.empty() ? std::nullopt : std::optional(addresses[i]));
    }
  }
  if (nodes.empty()) throw UsageError("{} has no node lines; pipe 'srun slurm-nodeconf slurm.conf' into this", origin);
  return nodes;
}

std::vector<NodeGroup> group_alike(const std::map<std::string, ListedNode>& nodes) {
  NodeGroup sorted;
  for (const auto& entry : nodes) sorted.push_back(&entry.second);
  std::stable_sort(sorted.begin(), sorted.end(), [](const ListedNode* left, const ListedNode* right) {
    return std::tie(left->likeness, left->memory_mib) < std::tie(right->likeness, right->memory_mib);
  });
  std::vector<NodeGroup> groups;
  for (const ListedNode* node : sorted) {
    const ListedNode* least = groups.empty() ? nullptr : groups.back().front();
    const std::uint64_t least_mib = least != nullptr ? least->memory_mib.value_or(0) : 0;
    if (least == nullptr || least->likeness != node->likeness ||
        node->memory_mib.value_or(0) - least_mib > least_mib / 100) {
      groups.emplace_back();
    }
    groups.back().push_back(node);
  }
  std::stable_sort(groups.begin(), groups.end(), [](const NodeGroup& left, const NodeGroup& right) {
    return left.size() != right.size() ? left.size() > right.size()
                                       : natural_less(left.front()->name, right.front()->name);
  });
  return groups;
}

std::string host_range(const NodeGroup& group) {
  std::vector<std::string> names;
  names.reserve(group.size());
  for (const ListedNode* node : group) names.push_back(node->name);
  return fold_hostlist(std::move(names));
}

// Slurm pairs names and addresses by position, so addresses fold only where that keeps their order.
std::optional<std::string> address_list(const std::string& range, const std::map<std::string, ListedNode>& nodes) {
  std::vector<std::string> addresses;
  bool any = false;
  for (const std::string& name : expand_hostlist(range)) {
    any = any || nodes.at(name).address;
    addresses.push_back(nodes.at(name).address.value_or(name));
  }
  if (!any) return std::nullopt;
  const std::string plain = join(addresses, ",");
  const std::string folded = plain.find(':') == std::string::npos ? fold_hostlist(addresses) : plain;
  return expand_hostlist(folded) == addresses ? folded : plain;
}

std::vector<SlurmLine> lines_of_group(const NodeGroup& group) {
  std::vector<SlurmLine> lines = group.front()->lines;
  for (SlurmLine& line : lines) {
    for (SlurmSetting& setting : line.settings) {
      if (setting.key == "RealMemory") setting.value = std::to_string(group.front()->memory_mib.value_or(0));
    }
  }
  return lines;
}

std::string describe_difference(const std::vector<SlurmLine>& odd, const std::vector<SlurmLine>& usual) {
  if (odd.size() != usual.size()) return fmt::format("{} lines, not {}", odd.size(), usual.size());
  std::vector<std::string> differences;
  for (std::size_t i = 0; i < odd.size() && differences.empty(); ++i) {
    for (const SlurmSetting& setting : odd[i].settings) {
      const auto other = usual[i].find(setting.key);
      if (other != setting.value)
        differences.push_back(fmt::format("{}={}, not {}", setting.key, setting.value, other.value_or("unset")));
    }
    for (const SlurmSetting& setting : usual[i].settings) {
      if (!odd[i].find(setting.key)) differences.push_back(fmt::format("no {}={}", setting.key, setting.value));
    }
  }
  return differences.empty() ? "the order of its settings" : join(differences, "; ");
}

}  // namespace

NodeLines fold_node_lines(std::string_view text, std::string_view origin) {
  const auto nodes = read_listed_nodes(text, origin);
  const std::vector<NodeGroup> groups = group_alike(nodes);
  const std::string usual_range = host_range(groups.front());
  const std::vector<SlurmLine> usual_lines = lines_of_group(groups.front());
  NodeLines result;
  for (const NodeGroup& group : groups) {
    const std::string range = host_range(group);
    const auto addresses = address_list(range, nodes);
    std::vector<SlurmLine> lines = lines_of_group(group);
    if (range != usual_range) {
      result.notes.push_back(fmt::format("{} {} from {}: {}", range, group.size() == 1 ? "differs" : "differ",
                                         usual_range, describe_difference(lines, usual_lines)));
    }
    for (SlurmLine& line : lines) {
      if (addresses && !line.find("Name") && !line.find("AutoDetect"))
        line.settings.insert(line.settings.begin(), {"NodeAddr", *addresses});
      line.settings.insert(line.settings.begin(), {"NodeName", range});
      result.text += line.text() + "\n";
    }
  }
  return result;
}

}  // namespace rdma_probe::nodeconf
