#include "job/task_environment.hpp"

#include "base/text.hpp"
#include "job/log.hpp"

namespace rdma_probe::job {

bool is_valid_variable(std::string_view name, std::string_view value) {
  return !name.empty() && (name.front() < '0' || name.front() > '9') &&
         to_upper(name).find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == std::string::npos &&
         printable(value) == value;
}

std::string task_environment_text(const std::vector<TaskVariable>& variables) {
  std::string text = "# rdma-probe-env/1\n";
  for (const TaskVariable& variable : variables) {
    if (!is_valid_variable(variable.name, variable.value)) {
      log_warning("tasks do not get '{}={}', which is not a plain variable", variable.name, variable.value);
      continue;
    }
    text +=
        fmt::format("{} {} {}={}\n", name_of(variable.scope), name_of(variable.action), variable.name, variable.value);
  }
  return text;
}

}  // namespace rdma_probe::job
