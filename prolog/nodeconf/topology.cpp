#include "topology.hpp"

#include "cabling/slurm_tree.hpp"

namespace rdma_probe::nodeconf {
namespace {

constexpr SlurmVersion first_with_topology_yaml{25, 5};

}  // namespace

NodeLines topology_lines(const NodeconfRequest& request, const Path& fabric_map) {
  const cabling::SlurmTree tree = cabling::make_slurm_tree(cabling::read_wiring(fabric_map));
  constexpr std::string_view remedy =
      "run rdma-core's rdma-ndd service on the nodes and save the map again, or give a CSV map with Slurm's node names";
  if (tree.switches.empty())
    throw UsageError("{} names no host that Slurm would take; {}", fabric_map.string(), remedy);
  const bool yaml = request.output == NodeconfOutput::topology_yaml;
  NodeLines lines{yaml ? format_topology_yaml(tree) : format_topology_conf(tree)};
  if (tree.adapters_left_out > 0) {
    lines.notes.push_back(fmt::format("adapter ports that name no host that Slurm would take, and are left out: {}; {}",
                                      tree.adapters_left_out, remedy));
  }
  if (tree.top_is_assumed) {
    lines.notes.push_back(fmt::format("the map has no switch above all the others, so '{}' was added to join them",
                                      tree.switches.back().name));
  }
  const SlurmVersion version = request.node.rules.assumed_version();
  if (!yaml) lines.notes.emplace_back("slurm.conf needs TopologyPlugin=topology/tree");
  if (yaml && version < first_with_topology_yaml) {
    lines.notes.push_back(fmt::format("Slurm {} does not read topology.yaml, which came with {}; use topology.conf",
                                      version.text(), first_with_topology_yaml.text()));
  }
  return lines;
}

}  // namespace rdma_probe::nodeconf
