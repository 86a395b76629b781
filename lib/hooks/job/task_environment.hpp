#pragma once

#include <string>
#include <vector>

#include "base/fields.hpp"

namespace rdma_probe::job {

// `nccl` is not for a step with RDMA_PROBE_NCCL_ENV=0.
enum class VariableScope { all, nccl };
RDMA_PROBE_ENUM_NAMES(VariableScope, "all", "nccl")

// None overrides what the user set. `per_job` also replaces a value that differs only in its digits, which a job
// inherits when it is submitted from within another. `refuse` also ends a step on several nodes, with the value as its
// reason.
enum class VariableAction { set_default, per_job, prepend, refuse };
RDMA_PROBE_ENUM_NAMES(VariableAction, "default", "per-job", "prepend", "refuse")

// A variable that the SPANK plugin gives to the job's tasks.
struct TaskVariable {
  std::string name;
  std::string value;
  VariableScope scope = VariableScope::all;
  VariableAction action = VariableAction::set_default;
};

// Whether the two can be written as one line of the file.
bool is_valid_variable(std::string_view name, std::string_view value);
// The content of job-<id>/env. A variable that is not valid is logged and left out.
std::string task_environment_text(const std::vector<TaskVariable>& variables);

}  // namespace rdma_probe::job
