#pragma once

#include <optional>

#include "nodeconf/check.hpp"
#include "nodeconf/configured_node.hpp"
#include "nodeconf/gres_topology.hpp"

namespace rdma_probe::nodeconf {

// Works out what slurmd would report from the node's Gres= and gres.conf, and holds that to slurmctld's rules.
void check_node_gres(const CheckedNode& node, const SlurmConfig& slurm_conf, const SlurmLine& node_line,
                     const std::optional<SlurmConfig>& gres_conf, const SocketLayout& layout, ConfigCheck& check);
// The same without a slurm.conf: the node is taken to offer all that the lines list.
void check_gres_lines(const CheckedNode& node, const SlurmConfig& gres_conf, const SocketLayout& layout,
                      ConfigCheck& check);

}  // namespace rdma_probe::nodeconf
