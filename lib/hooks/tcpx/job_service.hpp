#pragma once

#include <optional>
#include <string>
#include <vector>

#include "job/job.hpp"
#include "job/task_environment.hpp"
#include "node/model.hpp"
#include "tcpx/settings.hpp"

namespace rdma_probe::tcpx {

// Checks the GPU-NIC topology file, gets the job its daemon, and gives the variables for its tasks. Throws Error.
// Where the job cannot have one although the node is sound, the only variable is RDMA_PROBE_NO_TCPX, with the reason.
// `model` is absent where discovery failed; the file is then not compared with the hardware.
std::vector<job::TaskVariable> provide_tcpx(const HookSettings& settings, const Profile& profile, const job::Job& job,
                                            const std::optional<node::NodeModel>& model);

// The same checks, and a line for each step that provide_tcpx would take. Docker is not asked.
std::vector<std::string> describe_tcpx_start(const HookSettings& settings, const Profile& profile, const job::Job& job,
                                             const std::optional<node::NodeModel>& model);
// What release_daemon would do.
std::string describe_tcpx_stop(const HookSettings& settings, const job::Job& job);

}  // namespace rdma_probe::tcpx
