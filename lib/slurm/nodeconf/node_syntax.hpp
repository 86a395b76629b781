#pragma once

#include "nodeconf/check.hpp"

namespace rdma_probe::nodeconf {

// Every daemon reads every node's line, so a mistake in any of them stops this node too.
// Throws UsageError for a number or a list that cannot be read.
void check_node_syntax(const SlurmConfig& slurm_conf, SlurmVersion version, ConfigCheck& check);

}  // namespace rdma_probe::nodeconf
