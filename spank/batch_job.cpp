// On the batch host: `sbatch --rdma-probe`, and the site's min_nodes. The program does the work; this only starts it
// and obeys it.

#include <algorithm>
#include <csignal>
#include <thread>

#include "base/text.hpp"
#include "cancellable.hpp"
#include "check_process.hpp"
#include "protocol/batch.hpp"

namespace rdma_probe::plugin {
namespace {

std::optional<int> unchecked_status(spank_t spank) {
  return parse_number<int>(task_variable(spank, unchecked_status_variable).value_or(""));
}

bool is_told_to_end() {
  sigset_t pending;
  return sigpending(&pending) == 0 && sigismember(&pending, SIGTERM) == 1;
}

// Gives the status that the job must end with, or 0.
int run_check(spank_t spank, const std::vector<std::string>& arguments, bool asked, int status_if_unchecked) {
  CheckAnswer answer;
  try {
    answer = run_check_process(arguments, {check_environment(task_environment(spank))});
  } catch (const std::exception& error) {
    slurm_error("rdma-probe: untested: %s", error.what());
  }
  for (const auto& [name, value] : answer.variables) spank_setenv(spank, name.c_str(), value.c_str(), 1);
  const int stop_status = answer.stop_status.value_or(status_if_unchecked);
  if (answer.exit_status == 0) return stop_status;
  if (asked && answer.exit_status == static_cast<int>(ExitStatus::usage)) return static_cast<int>(ExitStatus::usage);
  // If the job is being cancelled, its signal is on the way.
  for (const Deadline deadline(3s); !deadline.expired() && !is_told_to_end();) std::this_thread::sleep_for(50ms);
  tell_user(spank, is_told_to_end()   ? "the job was ended during its check, and the script is not started"
                   : stop_status == 0 ? "warning: starting the script although the check did not finish"
                                      : "the check did not finish, and the script is not started");
  return stop_status;
}

}  // namespace

void check_batch_job(spank_t spank, std::span<char*> site_arguments) {
  if (!is_batch_step(spank)) return;
  // They may be inherited from the job that submitted this one.
  for (const char* name : {protocol::good_nodes_variable, protocol::bad_nodes_variable, protocol::spare_nodes_variable})
    spank_unsetenv(spank, name);
  // The second is in jobs that were queued before an upgrade from 1.1.
  std::vector<std::string> arguments =
      split_shell_words(task_variable(spank, check_arguments_variable)
                            .value_or(task_variable(spank, "SLURM_RDMA_PROBE_BATCH").value_or("")));
  const int status_if_unchecked = unchecked_status(spank).value_or(0);
  remove_probe_variables(spank);
  const bool asked = !arguments.empty();
  const auto mode = std::find(arguments.begin(), arguments.end(), "--mode");
  if (arguments.end() - mode > 1 && means_off(mode[1])) return;
  if (!asked) {
    const auto nodes = parse_number<std::uint32_t>(task_variable(spank, "SLURM_JOB_NUM_NODES").value_or(""));
    arguments = unasked_check_arguments(site_arguments, nodes.value_or(0));
    if (arguments.empty()) return;
  }
  const Cancellable while_waiting;
  // A requeue brings SIGTERM at once. This process must outlast the check, whose work its end would cut short.
  sigset_t term;
  sigemptyset(&term);
  sigaddset(&term, SIGTERM);
  sigprocmask(SIG_BLOCK, &term, nullptr);
  const int stop_status = run_check(spank, arguments, asked, status_if_unchecked);
  sigprocmask(SIG_UNBLOCK, &term, nullptr);
  if (stop_status != 0) _exit(stop_status);
}

// A batch host without the plugin starts the script at once, and leaves sbatch's variables for the script's steps.
void notice_skipped_check(spank_t spank) {
  const auto status = is_srun_step(spank) ? unchecked_status(spank) : std::nullopt;
  if (!status || task_variable(spank, gate_variable)) return;
  // The step's first node may be that host.
  const auto node = parse_number<int>(task_variable(spank, "SLURM_NODEID").value_or(""));
  if (node < 2 && task_variable(spank, "SLURM_LOCALID") == "0") {
    tell_user(spank, fmt::format("{}the job was not checked, since its batch host has not loaded the plugin{}",
                                 *status == 0 ? "warning: " : "", *status == 0 ? "" : "; the command is not started"));
  }
  if (*status != 0) _exit(*status);
}

}  // namespace rdma_probe::plugin
