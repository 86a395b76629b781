#pragma once

#include "model/run_record.hpp"
#include "site/slurm_commands.hpp"

// How a job's findings reach the site. Nothing here throws, since the job must go on whether the site hears or not.
namespace rdma_probe::site {

// Writes one line to this host's system log, and names the suspect nodes in the job's comment. From there they reach
// the patrol when the job ends.
void tell_site_of_findings(const RunRecord& report);
// Slurm runs no epilog when a job gives nodes back. So a job that ends at once carries the request for those.
void request_test_of_spares(const RunRecord& report, const Nodes& given_back);

}  // namespace rdma_probe::site
