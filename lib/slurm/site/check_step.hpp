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
// These are about the batch job that this process is in.
bool is_heterogeneous();
std::vector<JobComponent> own_components();

// Makes the probe's step one task on each node with all that the component has there, whatever the script's steps get.
void give_whole_component(const JobComponent& component, ProbeRequest& request);

}  // namespace rdma_probe::site
