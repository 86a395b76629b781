#include <fmt/format.h>

#include <algorithm>

#include "base/hostlist.hpp"
#include "cabling/slurm_tree.hpp"

namespace rdma_probe::cabling {
namespace {

std::string members_comment(const SlurmSwitch& group, std::string_view indent) {
  if (group.stands_for.empty() || group.stands_for == std::vector{group.name}) return "";
  std::string members = fold_hostlist(group.stands_for);
  // Slurm joins the next line to one that ends in a backslash, and YAML ends a line at some Unicode characters.
  std::replace_if(
      members.begin(), members.end(), [](unsigned char c) { return c == '\\' || c > '~'; }, '?');
  return fmt::format("{}# {}\n", indent, members);
}

}  // namespace

std::string format_topology_conf(const SlurmTree& tree) {
  std::string text;
  for (const SlurmSwitch& group : tree.switches) {
    const bool is_leaf = group.children.empty();
    text += fmt::format("{}SwitchName={} {}={}\n", members_comment(group, ""), group.name,
                        is_leaf ? "Nodes" : "Switches", fold_hostlist(is_leaf ? group.nodes : group.children));
  }
  return text;
}

std::string format_topology_yaml(const SlurmTree& tree) {
  std::string text = "---\n- topology: fabric\n  cluster_default: true\n  tree:\n    switches:\n";
  for (const SlurmSwitch& group : tree.switches) {
    const bool is_leaf = group.children.empty();
    text += fmt::format("{}      - switch: \"{}\"\n        {}: \"{}\"\n", members_comment(group, "      "), group.name,
                        is_leaf ? "nodes" : "children", fold_hostlist(is_leaf ? group.nodes : group.children));
  }
  return text;
}

}  // namespace rdma_probe::cabling
