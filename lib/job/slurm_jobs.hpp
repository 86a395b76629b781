#pragma once

#include <optional>
#include <set>

#include "job/job.hpp"
#include "job/settings.hpp"

namespace rdma_probe::job {

// The jobs that Slurm has on a node, those still completing included. Absent, with the cause logged, when Slurm
// gave no answer: that is no evidence that any job is gone.
std::optional<std::set<JobId>> jobs_on_node(const JobSettings& settings, const std::string& node_name,
                                            Deadline deadline);

}  // namespace rdma_probe::job
