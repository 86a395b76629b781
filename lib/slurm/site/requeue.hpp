#pragma once

#include "model/run_record.hpp"
#include "site/slurm_commands.hpp"

namespace rdma_probe::site {

struct RequeueRequest {
  Nodes avoided;
  std::uint32_t max_requeues = 0;
  std::optional<std::size_t> least_nodes;  // as submitted, if that is known

  // A job with spares uses them up, so that it can come back to the nodes that it has.
  struct Spares {
    Nodes kept;  // it comes back with as many as these, or as the script needs
    std::size_t script_node_count = 0;
  };
  std::optional<Spares> spares;
};

// Saves the report, and puts the batch job that this process is in back in the queue. Slurm then ends the job's
// processes; this one ignores that. Where it cannot, it says why and gives false.
bool requeue_own_job(const RunRecord& report, const RequeueRequest& request);
// From a step of the script, for the report's faulty nodes.
bool requeue_own_job(const RunRecord& report, std::uint32_t max_requeues);
// How many nodes the script needs, if an earlier requeue has used up spares of this job.
std::optional<std::size_t> script_node_count_after_requeue();

}  // namespace rdma_probe::site
