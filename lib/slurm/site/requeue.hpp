#pragma once

#include "base/files.hpp"
#include "model/run_record.hpp"

namespace rdma_probe::site {

// Saves the report, and puts the batch job that this process is in back in the queue, with the report's faulty nodes
// excluded. Slurm then ends the job's processes; this one ignores that. Where it cannot, it says why and gives false.
bool requeue_own_job(const RunRecord& report, std::uint32_t max_requeues);
// Where the report of the attempt with this number, from 0, is kept.
Path kept_report_path(std::uint32_t attempt);

}  // namespace rdma_probe::site
