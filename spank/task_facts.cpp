// What slurmstepd tells the plugin about a step and its task.

#include <span>

#include "plugin.hpp"

namespace rdma_probe::plugin {
namespace {

std::span<char*> environment_entries(spank_t spank) {
  char** entries = nullptr;
  spank_get_item(spank, S_JOB_ENV, &entries);
  std::size_t count = 0;
  while (entries != nullptr && entries[count] != nullptr) ++count;
  return {entries, count};
}

// Slurm numbers the batch, extern and interactive steps from here up.
constexpr std::uint32_t first_special_step = 0xFFFFFFF0;
constexpr std::uint32_t batch_step = 0xFFFFFFFB;

std::uint32_t step_id(spank_t spank) {
  std::uint32_t step = first_special_step;
  spank_get_item(spank, S_JOB_STEPID, &step);
  return step;
}

}  // namespace

std::vector<std::string> task_environment(spank_t spank) {
  const std::span<char*> entries = environment_entries(spank);
  return {entries.begin(), entries.end()};
}

std::optional<std::string> task_variable(spank_t spank, const std::string& name) {
  const std::string prefix = name + "=";
  for (const std::string_view entry : environment_entries(spank)) {
    if (entry.starts_with(prefix)) return std::string(entry.substr(prefix.size()));
  }
  return std::nullopt;
}

StepShape shape_of_step(spank_t spank) {
  StepShape shape;
  spank_get_item(spank, S_JOB_ID, &shape.job);
  spank_get_item(spank, S_JOB_STEPID, &shape.step);
  spank_get_item(spank, S_JOB_NNODES, &shape.nodes);
  spank_get_item(spank, S_JOB_TOTAL_TASK_COUNT, &shape.tasks);
  return shape;
}

std::span<char*> step_command(spank_t spank) {
  int count = 0;
  char** words = nullptr;
  spank_get_item(spank, S_JOB_ARGV, &count, &words);
  return {words, words == nullptr ? 0 : static_cast<std::size_t>(count)};
}

// An srun inside the command must not probe, and the command has no use for the token. Newer Slurm releases also
// leave a variable for each option.
void remove_probe_variables(spank_t spank) {
  for (const std::string& entry : task_environment(spank)) {
    const std::string name = entry.substr(0, entry.find('='));
    if (name.starts_with("SLURM_RDMA_PROBE_") || name.starts_with("SLURM_SPANK_RDMA_PROBE_") ||
        name.find("_SLURM_SPANK_OPTION_rdma_probe_") != std::string::npos) {
      spank_unsetenv(spank, name.c_str());
    }
  }
}

bool is_batch_step(spank_t spank) { return step_id(spank) == batch_step; }

bool is_srun_step(spank_t spank) { return step_id(spank) < first_special_step; }

}  // namespace rdma_probe::plugin
