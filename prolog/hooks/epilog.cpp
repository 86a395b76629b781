#include <thread>

#include "hooks/hook.hpp"
#include "job/fault_counters.hpp"
#include "job/isolated.hpp"
#include "job/job_note.hpp"
#include "job/root_files.hpp"
#include "job/state.hpp"
#include "job/test_requests.hpp"
#include "tcpx/daemon_record.hpp"
#include "tcpx/job_service.hpp"
#include "tcpx/life_cycle.hpp"

namespace rdma_probe::hooks {
namespace {

void report_counters(const job::JobSettings& settings, job::JobId job) {
  if (!job::path_present(job::job_folder(settings, job))) return;
  job::IsolatedWork work("reading the counters", [&] { job::log_risen_counters(settings, job); });
  work.finish(Deadline(settings.cache_timeout));
}

// Slurm gives a node to the next job as soon as its epilog ends, whether or not EpilogSlurmctld has. The patrol, which
// that wakes at this moment, needs the suspects and some peers.
void let_patrol_queue_first() {
  if (!job::note_from_environment().suspects.empty()) std::this_thread::sleep_for(4s);
}

bool run_epilog(const HookRun& run) {
  const job::JobSettings& settings = run.settings.job;
  // Before the daemon stops, for that resets the NICs.
  attempt("reading the counters", [&] { report_counters(settings, run.job.id); });
  attempt("removing the job's state", [&] { job::remove_job_folder(settings, run.job.id); });
  attempt("sweeping old state", [&] { job::sweep_job_folders(settings, run.job); });
  let_patrol_queue_first();
  if (!tcpx::may_have_daemon(run.settings, run.job.id)) return true;
  const auto record = tcpx::load_daemon_record(settings);
  run.watchdog.rearm(tcpx::life_cycle_limit(run.settings.tcpx),
                     record && record->involves(run.job.id) ? drain_status : 0);
  return tcpx::release_daemon(run.settings, run.job);
}

bool describe_epilog(const HookRun& run) {
  report_counters(run.settings.job, run.job.id);
  fmt::print("would remove {}\n{}\n", job::job_folder(run.settings.job, run.job.id).string(),
             tcpx::describe_tcpx_stop(run.settings, run.job));
  return true;
}

}  // namespace
}  // namespace rdma_probe::hooks

int main(int argc, char** argv) {
  using namespace rdma_probe;
  using namespace rdma_probe::hooks;
  return run_hook({"epilog",
                   "For Slurm's Epilog=: logs NIC errors, removes the job's state and stops its TCPX daemon.\n"
                   "For EpilogSlurmctld=: asks the patrol to test the nodes that the job found bad.",
                   run_epilog, describe_epilog, job::file_requests_of},
                  argc, argv);
}
