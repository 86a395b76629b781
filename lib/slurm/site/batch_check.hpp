#pragma once

#include "options/settings.hpp"
#include "site/submission.hpp"

namespace rdma_probe::site {

struct BatchCheck {
  options::RunSettings settings;
  std::vector<std::string> probe_arguments;  // that give those settings
  bool unasked = false;                      // by the site's min_nodes
  std::optional<std::string> before_step;    // its id, where srun runs the check of a job that has no script
  std::size_t min_nodes = 0;                 // which srun cannot hold a heterogeneous job against
  bool spares_left_out = false;              // at submission, so that only a requeue can replace a bad node
  std::optional<std::size_t> least_nodes;    // as submitted
};

// In sbatch: tells the plugin how to submit the job. Throws UsageError to refuse it.
void review_submission(const BatchCheck& check, const SbatchOptions& given, bool has_components);
// Probes the job that this process is in, and tells the plugin whether its script or step starts, and on which nodes.
void check_batch_job(const BatchCheck& check);

}  // namespace rdma_probe::site
