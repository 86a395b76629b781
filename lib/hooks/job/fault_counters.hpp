#pragma once

#include "job/job.hpp"
#include "job/settings.hpp"

namespace rdma_probe::job {

// Keeps the error and retry counters of the node's RDMA ports and other physical interfaces in the job's folder.
void save_fault_counters(const JobSettings& settings, JobId job);
// A warning for each port on which some have risen since. Nothing if none were saved.
void log_risen_counters(const JobSettings& settings, JobId job);

}  // namespace rdma_probe::job
