#pragma once

#include <map>

#include "site/slurm_commands.hpp"

namespace rdma_probe::site {

using Variables = std::map<std::string, std::string>;

// Slurm's variables for a script that is to use only `chosen` of the job's `nodes`. `given` has those for all of them.
Variables variables_for(const Nodes& nodes, const Nodes& chosen, const Variables& given);
// Gives the job's other nodes back to Slurm, and returns those that it could not: the batch host, or all of them.
Nodes give_back_all_but(const Nodes& nodes, const Nodes& chosen);

}  // namespace rdma_probe::site
