#pragma once

// `rdma-probe check-batch-job` runs in sbatch and again before the script, and gives the plugin lines on
// `plugin_socket`:
//   (empty)           it is still at work
//   set NAME=VALUE    for the script's environment
//   stop STATUS       what the job ends with, or 0 to start the script. The last of these holds. In sbatch it is for a
//                     job whose check never runs.
//   nodes COUNT       in sbatch: submit the job with this value of --nodes, which leaves the spares out
// Header-only: the plugin includes it.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>

namespace rdma_probe::protocol {

inline constexpr const char* good_nodes_variable = "RDMA_PROBE_GOOD_NODES";
inline constexpr const char* bad_nodes_variable = "RDMA_PROBE_BAD_NODES";
// The nodes that the job has given back.
inline constexpr const char* spare_nodes_variable = "RDMA_PROBE_SPARE_NODES";

// Those that decide whether a job can have spares.
inline constexpr std::array sbatch_options_of_interest{"distribution", "gpus",           "nodelist", "nodes",
                                                       "ntasks",       "ntasks-per-gpu", "stepmgr"};

// Whether srun, sbatch or another plugin would take this NAME=VALUE of an environment for an option.
inline bool sets_job_option(const std::string& entry) {
  const auto starts_with_any = [&](std::initializer_list<std::string_view> prefixes) {
    return std::any_of(prefixes.begin(), prefixes.end(), [&](auto prefix) { return entry.starts_with(prefix); });
  };
  const bool finds_slurm = starts_with_any({"SLURM_CONF=", "SLURM_CONF_SERVER=", "SLURM_JWT=", "SLURM_SACK_"});
  return !finds_slurm && starts_with_any({"SLURM_", "_SLURM_", "SLURMD_", "SRUN_", "SBATCH_", "PYXIS_"});
}

// Where an output file of a requeued job waits for the job's next start. Attempts count from 0.
inline std::filesystem::path earlier_output_path(const std::filesystem::path& output, std::string_view job_number,
                                                 std::size_t attempt) {
  return fmt::format("{}.rdma-probe-{}-{}", output.string(), job_number, attempt);
}

}  // namespace rdma_probe::protocol
