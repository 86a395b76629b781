#pragma once

#include "site/probe_process.hpp"
#include "site/slurm_commands.hpp"

namespace rdma_probe::site {

// A job has one, unless it is heterogeneous.
struct JobComponent {
  std::size_t index = 0;
  std::string job_number;
  Nodes nodes;
};
// Gives this process the variables that a batch script would have of its job, for the functions below. False if the job
// does have a script.
bool stand_in_for_script();
// These are about the job that this process is in.
bool is_heterogeneous();
std::vector<JobComponent> own_components();

// Makes the probe's step one task on each node with all that the component has there, whatever the script's steps get.
// `is_beside_step` is for a step that Slurm has made already, and that waits in srun.
void give_whole_component(const JobComponent& component, bool is_beside_step, ProbeRequest& request);

}  // namespace rdma_probe::site
