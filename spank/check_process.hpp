#pragma once

// `rdma-probe check-batch-job`, as sbatch, the batch host and srun run it. protocol/batch.hpp lists what it says.

#include <functional>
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

// Those of the site's check for a job of so many nodes, or none if the plugin's line does not ask for one.
std::vector<std::string> unasked_check_arguments(std::span<char*> site_arguments, std::uint32_t node_count);
// The job's PATH need not have Slurm's commands.
std::vector<std::string> check_environment(std::vector<std::string> environment);

struct CheckCall {
  std::optional<std::vector<std::string>> environment;
  bool reports_to_stderr = false;
  std::function<bool()> gives_up;  // asked at least once a second
};

// Throws Error if the program cannot start.
CheckAnswer run_check_process(const std::vector<std::string>& arguments, const CheckCall& call = {});

}  // namespace rdma_probe::plugin
