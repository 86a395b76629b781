// In srun: the site's min_nodes, for a job that has no script. salloc has no hook once it has its nodes, so the check
// comes before the job's first step. Slurm numbers the steps, so only one srun can have that.

#include <atomic>

#include "base/process.hpp"
#include "base/text.hpp"
#include "cancellable.hpp"
#include "check_process.hpp"

namespace rdma_probe::plugin {
namespace {

// The program keeps to less. This is for a controller that stops answering it: the step's credential lasts 120 s.
constexpr Duration longest_hold_of_step = 100s;
// The shell that salloc starts under use_interactive_step. The check's own step is then step 0.
constexpr std::uint32_t interactive_step = 0xFFFFFFFA;

std::atomic<bool> check_was_signalled = false;

}  // namespace

void check_before_first_step(spank_t spank, std::span<char*> site_arguments) {
  // The steps of our own programs have the port.
  if (site_arguments.empty() || has_probe_option() || environment_value(protocol::port_variable)) return;
  const StepShape shape = shape_of_step(spank);
  if (shape.step != 0 && shape.step != interactive_step) return;
  const auto job_nodes = parse_number<std::uint32_t>(environment_value("SLURM_JOB_NUM_NODES").value_or(""));
  // Both counts may be any component's, so there the program asks Slurm.
  const std::uint32_t most_nodes =
      environment_value("SLURM_HET_SIZE") ? UINT32_MAX : std::max(shape.nodes, job_nodes.value_or(0));
  std::vector<std::string> arguments = unasked_check_arguments(site_arguments, most_nodes);
  if (arguments.empty()) return;
  arguments.push_back(fmt::format("--before-step={}", shape.step == 0 ? "0" : "interactive"));
  const Deadline deadline(longest_hold_of_step);
  // srun's own thread for signals would do nothing with them until we return.
  const EndingSignals caught([](int) { check_was_signalled = true; });
  const CheckAnswer answer =
      run_check_process(arguments, {check_environment(environment_with({{"SLURM_JOB_ID", std::to_string(shape.job)}})),
                                    true, [&] { return check_was_signalled || deadline.expired(); }});
  int stop_status = answer.stop_status.value_or(0);
  if (check_was_signalled || answer.exit_status == 128 + SIGINT) {
    stop_status = static_cast<int>(ExitStatus::untested);
    std::fputs("rdma-probe: the check was cancelled, and the command is not started\n", stderr);
  } else if (answer.exit_status != 0 && stop_status == 0) {
    std::fputs("rdma-probe: warning: starting the command although the check did not finish\n", stderr);
  }
  // The step is launched all the same, since Slurm would keep the cores of one that never was.
  if (stop_status != 0) setenv(decided_variable, std::to_string(stop_status).c_str(), 1);
}

}  // namespace rdma_probe::plugin
