#pragma once

#include "explain/job_log.hpp"

namespace rdma_probe::explain {

struct PastJob {
  std::vector<Path> logs;  // none unless it is a batch job
  std::vector<std::string> nodes;
};

// `id` is as squeue shows it. Throws UsageError if Slurm has forgotten the job, or it has not started.
PastJob find_past_job(const std::string& id);

// Looks the nodes' names up, for a few seconds at most, if an error has an address that the log does not place.
void look_up_addresses(JobLog& log);

}  // namespace rdma_probe::explain
