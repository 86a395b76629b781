#pragma once

// The last lines of a run: the verdict, the part at fault, and a command that avoids it.

#include <string>
#include <vector>

#include "model/run_record.hpp"

namespace rdma_probe::coordinator {

// The user's srun, as far as it is needed to suggest another.
struct SrunCall {
  bool inside_job = false;
  std::string named_nodes;     // the value of -w
  std::string excluded_nodes;  // the value of -x
  std::string other_options;   // for a shell, without those that choose nodes or count tasks
  std::string command;         // for a shell; empty if there is none
  std::string job_nodes;       // a host list, if it is known
  std::size_t task_count = 0;  // of the step, or without a command of the job; 0 if it is not known
};

// With what the environment says about the job around this process, if there is one.
SrunCall call_in_this_environment();
// Lines that end in an srun like the user's, clear of the faulty nodes. Empty if the report has no nodes to avoid.
std::string way_around_faults(const RunRecord& report, const SrunCall& call);
// The same, from the lists of nodes.
std::string way_around(const std::vector<std::string>& step_nodes, const std::vector<std::string>& faulty_nodes,
                       const SrunCall& call);

}  // namespace rdma_probe::coordinator
