#pragma once

#include <set>

#include "job/job.hpp"
#include "job/settings.hpp"

namespace rdma_probe::job {

// Those of `jobs` that Slurm no longer has on the node; one that is still completing is there. Each job costs the
// controller one small answer. Where Slurm gives none, the cause is logged and the job is taken to be running.
std::set<JobId> jobs_gone_from_node(const JobSettings& settings, const std::string& node_name,
                                    const std::set<JobId>& jobs, Deadline deadline);

// False for a job that is exclusive, or exclusive to its user, by its own wish or its partition's. Throws Error.
bool may_share_nodes_with_other_users(const JobSettings& settings, JobId job);

}  // namespace rdma_probe::job
