#pragma once

#include <map>

#include "site/slurm_commands.hpp"

namespace rdma_probe::site {

using Variables = std::map<std::string, std::string>;

// Those of Slurm's variables in our environment that change when the job keeps only `chosen` of its `nodes`.
Variables variables_for(const Nodes& nodes, const Nodes& chosen);
// Gives the job's other nodes back to Slurm. Throws Error if it cannot.
void shrink_own_job(const Nodes& kept);

}  // namespace rdma_probe::site
