#pragma once

#include <string>

#include "job/job.hpp"
#include "job/settings.hpp"

namespace rdma_probe::job {

// Changes with every boot. Empty where it cannot be read.
std::string current_boot_id(const Path& sysroot);
// True only if both are known.
bool is_other_boot(std::string_view recorded_id, std::string_view current_id);

// <state_dir>/job-<id>
Path job_folder(const JobSettings& settings, JobId job);
// An empty folder for the job, in place of whatever an earlier run of it left. These three throw Error.
void create_job_folder(const JobSettings& settings, const Job& job);
void remove_job_folder(const JobSettings& settings, JobId job);
// Removes the folders of other jobs that are from an earlier boot, or that Slurm no longer has on the node.
// Slurm is asked at most once in `sweep_interval`, about a few of those that have a folder.
void sweep_job_folders(const JobSettings& settings, const Job& current);
// Whether another job has a folder, and so is taken to be running here.
bool has_other_jobs(const JobSettings& settings, JobId current);

}  // namespace rdma_probe::job
