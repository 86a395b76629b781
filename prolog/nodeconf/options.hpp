#pragma once

#include <optional>
#include <string>
#include <vector>

#include "command_line/program.hpp"
#include "node/discovery.hpp"
#include "nodeconf/lines.hpp"

namespace rdma_probe::nodeconf {

enum class NodeconfOutput { slurm_conf, gres_conf, dynamic, gpu_nic_topology, fold, topology_conf, topology_yaml };
RDMA_PROBE_ENUM_NAMES(NodeconfOutput, "slurm.conf", "gres.conf", "dynamic", "gpu-nic-topology", "fold", "topology.conf",
                      "topology.yaml")

struct NodeconfRequest {
  std::optional<NodeconfOutput> output;  // absent only with `check`
  std::vector<std::string> files;        // for `fold`
  std::optional<std::string> check;
  std::optional<std::string> fabric_map;  // with the two topology files, and only then
  node::Source source;
  std::optional<std::string> hostname;
  std::optional<std::string> address;
  std::optional<std::string> interface;
  bool no_address = false;
  bool no_gpus = false;
  NodeOptions node;  // without the name and the address, which may need a look-up
};

NodeconfRequest parse_nodeconf_request(const cli::Arguments& arguments);

}  // namespace rdma_probe::nodeconf
