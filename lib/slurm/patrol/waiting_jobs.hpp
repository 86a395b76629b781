#pragma once

#include "base/deadline.hpp"
#include "patrol/slurm_nodes.hpp"

// The patrol's jobs go before all others, so it is the patrol that must leave room for those that wait.
namespace rdma_probe::patrol {

// Gives Slurm's schedulers a turn to start the jobs that fit the unused nodes, so that no job waits for two scans.
void give_way_to_waiting_jobs(const std::optional<std::string>& partitions);
// For each node that Slurm keeps for a waiting job, how long it is until that job should start.
std::map<std::string, Duration> time_until_planned_jobs();

}  // namespace rdma_probe::patrol
