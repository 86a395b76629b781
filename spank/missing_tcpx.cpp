// NCCL hangs, or fails without a cause, if only some of its nodes have TCPX. A node that had to go without cannot know
// of the others, so it ends the step.

#include <unistd.h>

#include <cstdio>

#include "base/error.hpp"
#include "base/process.hpp"
#include "plugin.hpp"

namespace rdma_probe::plugin {
namespace {

struct MissingTcpx {
  std::string reason;
  bool others_may_have_it = false;
};
std::optional<MissingTcpx> missing_tcpx;

bool may_use_nccl_between_nodes(spank_t spank) {
  const auto words = step_command(spank);
  return is_srun_step(spank) && (shape_of_step(spank).nodes > 1 || task_variable(spank, "SLURM_HET_SIZE")) &&
         !words.empty() && Path(words[0]).filename() != "rdma-probe";
}

// srun would wait for the other nodes' tasks, and they for ours.
void cancel_own_step(spank_t spank) {
  const StepShape shape = shape_of_step(spank);
  const Path beside_slurmstepd = own_program_path().parent_path().parent_path() / "bin/scancel";
  ProcessSpec spec{.argv = {access(beside_slurmstepd.c_str(), X_OK) == 0 ? beside_slurmstepd.string() : "scancel",
                            fmt::format("{}.{}", shape.job, shape.step)}};
  run_process(std::move(spec), "", Deadline(30s));
}

}  // namespace

void note_missing_tcpx(const std::string& reason, bool others_may_have_it) {
  missing_tcpx = {reason, others_may_have_it};
}

void refuse_step_without_tcpx(spank_t spank) {
  if (!missing_tcpx || !may_use_nccl_between_nodes(spank)) return;
  std::uint32_t global_task = 0;
  int local_task = 0;
  spank_get_item(spank, S_TASK_GLOBAL_ID, &global_task);
  spank_get_item(spank, S_TASK_ID, &local_task);
  if (!missing_tcpx->others_may_have_it) {
    if (global_task == 0) std::fprintf(stderr, "rdma-probe: the job has no TCPX: %s\n", missing_tcpx->reason.c_str());
    return;
  }
  if (local_task != 0) _exit(EXIT_FAILURE);
  std::fprintf(stderr,
               "rdma-probe: the step is ended, since NCCL needs TCPX on all nodes or none, and %s has none: %s. With "
               "RDMA_PROBE_NCCL_ENV=0 the step runs without TCPX.\n",
               task_variable(spank, "SLURMD_NODENAME").value_or("a node").c_str(), missing_tcpx->reason.c_str());
  try {
    cancel_own_step(spank);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "rdma-probe: its other tasks go on: %s\n", error.what());
  }
  _exit(EXIT_FAILURE);
}

}  // namespace rdma_probe::plugin
