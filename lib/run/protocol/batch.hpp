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

// Where an output file of a requeued job waits for the job's next start. Attempts count from 0.
inline std::filesystem::path earlier_output_path(const std::filesystem::path& output, std::string_view job_number,
                                                 std::size_t attempt) {
  return fmt::format("{}.rdma-probe-{}-{}", output.string(), job_number, attempt);
}

}  // namespace rdma_probe::protocol
