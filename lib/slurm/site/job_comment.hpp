#pragma once

#include "job/job_note.hpp"
#include "site/slurm_job.hpp"

// Both throw Error if Slurm refuses, or misses the deadline.
namespace rdma_probe::site {

job::JobNote note_of(const SlurmJob& job, const slurm::Call& call = {});
void save_note(const SlurmJob& job, const job::JobNote& note, const slurm::Call& call = {});

}  // namespace rdma_probe::site
