#pragma once

#include <string_view>

#include "nodeconf/slurm_config.hpp"

// A host may have no slurm.conf where we look: a configless one fetches it for each command, and a Slurm that was
// built with another prefix keeps it there. Slurm's own commands know the way in both cases.

namespace rdma_probe::nodeconf {

// Runs `scontrol show config` from PATH, and gives keys and values as slurm.conf would have them. What is not set is
// left out. There are no nodes or partitions, and SLURM_CONF is the path of the controller's own file. Throws Error.
SlurmConfig read_running_config();
// Whether neither $SLURM_CONF nor a usual place gives a slurm.conf.
bool slurm_config_is_elsewhere();

}  // namespace rdma_probe::nodeconf
