#pragma once

// Where Slurm binds each task to its own GPUs, an agent that is a task's child sees only those. So the check runs in a
// step of our own, which has the same nodes and GPUs without that binding.

#include "base/process.hpp"
#include "plugin.hpp"
#include "srun_arguments.hpp"

namespace rdma_probe::plugin {

class OwnStep {
 public:
  // Its tasks take the gate's variables from our environment. Throws Error if it cannot start.
  OwnStep(const SrunRequest& request, const StepShape& shape);

  // Its srun's status. Absent once the command's step can wait no longer.
  std::optional<int> await_end();
  // Whether a signal to our srun has ended it.
  bool was_cancelled() const;

 private:
  // slurmd refuses a step whose credential is older than cred_expire, which is 120 s by default.
  Deadline launch_deadline_{30s};
  Process srun_;
};

}  // namespace rdma_probe::plugin
