#include "own_step.hpp"

#include <atomic>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "cancellable.hpp"
#include "protocol/batch.hpp"

namespace rdma_probe::plugin {
namespace {

std::atomic<bool> signalled = false;

std::vector<std::string> own_step_environment(bool runs_ranks) {
  std::vector<std::string> environment = environment_with({});
  std::erase_if(environment, [&](const std::string& entry) {
    if (runs_ranks && entry.starts_with("PYXIS_") && !entry.starts_with("PYXIS_CONTAINER_SAVE=")) return false;
    for (const char* kept :
         {"SLURM_RDMA_PROBE_", "SLURM_GPUS=", "SLURM_GPUS_PER_", "SLURM_GRES", "SLURM_EXPORT_ENV="}) {
      if (entry.starts_with(kept)) return false;
    }
    return protocol::sets_job_option(entry);
  });
  return environment;
}

// No SPANK call names them, and squeue does not list the steps of a job that has a step manager.
std::string nodes_of_step(const Path& slurm_programs, const StepShape& shape, Deadline deadline) {
  const ProcessSpec scontrol{
      .argv = {slurm_programs / "scontrol", "--all", "show", "step", fmt::format("{}.{}", shape.job, shape.step)}};
  constexpr std::string_view key = "NodeList=";
  for (const std::string& word : split(run_process(scontrol, "", deadline).out, " \n")) {
    if (word.starts_with(key)) return word.substr(key.size());
  }
  throw Error("scontrol does not name the step's nodes");
}

ProcessSpec srun_spec(const SrunRequest& request, const StepShape& shape, Deadline deadline) {
  const Path srun = own_program_path();
  ProcessSpec spec{.argv = {srun, "--job-name=rdma-probe", "--mpi=none", "--input=none", "--quiet", "--overlap",
                            "--immediate=20", "--gpu-bind=none", fmt::format("--jobid={}", shape.job),
                            fmt::format("--nodes={}", shape.nodes), fmt::format("--ntasks={}", shape.tasks),
                            "--nodelist=" + nodes_of_step(srun.parent_path(), shape, deadline)},
                   .environment = own_step_environment(request.runs_ranks),
                   .own_process_group = true};
  if (!request.runs_ranks) spec.argv.emplace_back("--chdir=/");
  for (std::string& word : options_for_own_step(request)) spec.argv.push_back(std::move(word));
  spec.argv.insert(spec.argv.end(), {"/bin/bash", "-pc", shell_gate_script(), "/bin/true"});
  return spec;
}

}  // namespace

OwnStep::OwnStep(const SrunRequest& request, const StepShape& shape)
    : srun_(srun_spec(request, shape, launch_deadline_)) {}

std::optional<int> OwnStep::await_end() {
  // srun's own thread for signals would do nothing with them until we return.
  const EndingSignals caught([](int) { signalled = true; });
  while (!signalled) {
    const std::optional<int> status = srun_.wait(launch_deadline_.within(100ms));
    if (status || launch_deadline_.expired()) return status;
  }
  srun_.signal(SIGTERM);
  srun_.wait(Deadline(10s));
  return 128 + SIGTERM;
}

bool OwnStep::was_cancelled() const { return signalled; }

}  // namespace rdma_probe::plugin
