#pragma once

#include <map>
#include <optional>

#include "site/slurm_commands.hpp"

namespace rdma_probe::site {

struct SlurmNode {
  std::string state;  // as sinfo has it: "idle", "drained", "mixed", "idle*"
  std::string reason;
  // Nodes are compared only with those of the same partition, CPU count and GRES, since others may be built otherwise
  // or be on another fabric. Of its partitions, this is the largest.
  std::string partition;
  std::string hardware;  // its CPU count and GRES
};
using SlurmNodes = std::map<std::string, SlurmNode>;

SlurmNodes list_slurm_nodes(const std::optional<std::string>& partitions);
void drain_node(const std::string& node, const std::string& reason);
void undrain_node(const std::string& node);

}  // namespace rdma_probe::site
