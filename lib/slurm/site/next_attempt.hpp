#pragma once

#include "site/requeue.hpp"
#include "site/slurm_job.hpp"

namespace rdma_probe::site {

// What a job will ask Slurm for once it has been requeued.
class NextAttempt {
 public:
  NextAttempt(const SlurmJob& job, const RequeueRequest& request);

  // Throws Error, with the reason, if the job would stay in the queue for ever. What Slurm will not tell is no
  // obstacle.
  void check_that_it_can_run() const;
  // Lines for scontrol's standard input.
  std::string scontrol_updates() const;
  std::string in_words() const;

 private:
  bool slurm_would_start_it(const Nodes& excluded) const;

  const SlurmJob& job_;
  Nodes excluded_;
  Nodes required_;
  bool is_resized_;
  bool has_new_totals_ = false;
  std::size_t node_count_ = 0;  // the least that will do
  std::size_t task_count_ = 0;  // or 0 for one on each node
};

}  // namespace rdma_probe::site
