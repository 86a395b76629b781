#pragma once

// `rdma-probe check-batch-job`, as sbatch and the batch host run it. protocol/batch.hpp lists what it says.

#include <map>

#include "plugin.hpp"

namespace rdma_probe::plugin {

// From sbatch to the batch host, which removes them. Slurm gives a job such variables whatever --export and
// --export-file say, and puts this prefix before their names.
inline constexpr std::string_view job_control_prefix = "SLURM_SPANK_";
inline constexpr const char* check_arguments_variable = "SLURM_SPANK_RDMA_PROBE_BATCH";
// What the job must end with if its check never runs, or 0. It is unset if no check was asked for.
inline constexpr const char* unchecked_status_variable = "SLURM_SPANK_RDMA_PROBE_UNCHECKED";

struct CheckAnswer {
  std::optional<int> exit_status;  // absent if it froze
  std::optional<int> stop_status;
  std::optional<std::string> nodes;
  std::map<std::string, std::string> variables;
};

// Throws Error if the program cannot start.
CheckAnswer run_check_process(const std::vector<std::string>& arguments,
                              std::optional<std::vector<std::string>> environment = std::nullopt);

}  // namespace rdma_probe::plugin
