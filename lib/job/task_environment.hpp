#pragma once

#include <string>
#include <vector>

namespace rdma_probe {

// A variable that the SPANK plugin gives to the job's tasks.
struct TaskVariable {
  enum class Scope { all, nccl };              // nccl: only steps on several nodes, unless RDMA_PROBE_NCCL_ENV=0
  enum class Action { set_default, prepend };  // neither overrides what the user set

  std::string name;
  std::string value;
  Scope scope = Scope::all;
  Action action = Action::set_default;
};

// Whether the two can be written as one line of the file.
bool is_valid_variable(std::string_view name, std::string_view value);
// The content of job-<id>/env. A variable that is not valid is logged and left out.
std::string task_environment_text(const std::vector<TaskVariable>& variables);

}  // namespace rdma_probe
