#include "base/text.hpp"
#include "hooks/hook.hpp"
#include "job/fault_counters.hpp"
#include "job/isolated.hpp"
#include "job/log.hpp"
#include "job/root_files.hpp"
#include "job/state.hpp"
#include "job/topology_cache.hpp"
#include "node/discovery.hpp"
#include "tcpx/job_service.hpp"
#include "tcpx/life_cycle.hpp"
#include "tcpx/machine_type.hpp"

namespace rdma_probe::hooks {
namespace {

using Variables = std::vector<job::TaskVariable>;

void cache_topology(const job::JobSettings& settings, const job::Job& job) {
  const Deadline deadline(settings.cache_timeout);
  job::IsolatedWork topology("the topology cache", [&] { job::write_job_topology(settings, job); });
  job::IsolatedWork counters("reading the counters", [&] { job::save_fault_counters(settings, job); });
  counters.finish(deadline);
  topology.finish(deadline);
}

// Throws if it cannot be told whether the job needs a daemon, on a node where it probably does.
const tcpx::Profile* needed_profile(const HookRun& run, bool remember) {
  if (!run.settings.tcpx.enabled) return nullptr;
  if (!run.job.node_count) job::log_info("Slurm did not say how many nodes the job has");
  return run.job.spans_nodes() ? tcpx::profile_for_node(run.settings, remember) : nullptr;
}

Variables set_up_tcpx(const HookRun& run) {
  const job::JobSettings& settings = run.settings.job;
  const tcpx::Profile* profile = needed_profile(run, true);
  if (profile == nullptr && !tcpx::may_have_daemon(run.settings, run.job.id)) return {};
  run.watchdog.rearm(tcpx::life_cycle_limit(run.settings.tcpx), profile != nullptr ? drain_status : 0);
  if (profile == nullptr) {
    // A daemon left by a crash would keep GPU memory from this job.
    tcpx::release_daemon(run.settings, run.job);
    return {};
  }
  const auto model = job::read_job_topology(job::job_topology_path(settings, run.job.id), settings.sysroot);
  return tcpx::provide_tcpx(run.settings, *profile, run.job, model);
}

void write_task_environment(const job::JobSettings& settings, job::JobId job, Variables variables) {
  if (const Path topology = job::job_topology_path(settings, job); job::path_present(topology)) {
    variables.insert(variables.begin(),
                     {"RDMA_PROBE_TOPOLOGY", topology, job::VariableScope::all, job::VariableAction::per_job});
  }
  job::publish_file(job::job_folder(settings, job) / "env", job::task_environment_text(variables));
}

// A daemon that starts or stops resets the NICs, which the job must not take for dropped links.
void count_again(const HookRun& run) {
  const job::JobSettings& settings = run.settings.job;
  run.watchdog.rearm(2 * settings.cache_timeout, 0);
  job::IsolatedWork counters("reading the counters", [&] { job::save_fault_counters(settings, run.job); });
  counters.finish(Deadline(settings.cache_timeout));
}

bool run_prolog(const HookRun& run) {
  const job::JobSettings& settings = run.settings.job;
  const bool has_folder = attempt("making the job's folder", [&] { job::create_job_folder(settings, run.job); });
  if (has_folder) {
    attempt("the topology cache", [&] { cache_topology(settings, run.job); });
    attempt("sweeping old state", [&] { job::sweep_job_folders(settings, run.job); });
  }
  Variables variables;
  bool had_daemon = false;
  try {
    had_daemon = tcpx::may_have_daemon(run.settings, run.job.id);
    variables = set_up_tcpx(run);
  } catch (const std::exception& error) {
    job::log_error("cannot start the TCPX daemon: {}", error.what());
    if (has_folder) attempt("removing the job's state", [&] { job::remove_job_folder(settings, run.job.id); });
    return false;
  }
  if (has_folder)
    attempt("writing the tasks' variables", [&] { write_task_environment(settings, run.job.id, variables); });
  if (has_folder && (had_daemon || !variables.empty())) attempt("reading the counters", [&] { count_again(run); });
  return true;
}

bool describe_prolog(const HookRun& run) {
  const job::JobSettings& settings = run.settings.job;
  fmt::print("would write topology.json, hwloc.xml and env in {}\n", job::job_folder(settings, run.job.id).string());
  try {
    const tcpx::Profile* profile = needed_profile(run, false);
    if (profile == nullptr) {
      const char* reason = run.job.spans_nodes() ? "no profile is for this machine" : "the job has one node";
      fmt::print("would start no TCPX daemon: {}\n", run.settings.tcpx.enabled ? reason : "TCPX is off");
      return true;
    }
    std::optional<node::NodeModel> model;
    attempt("discovery", [&] { model = node::discover_node({.sysroot = settings.sysroot}); });
    for (const std::string& step : tcpx::describe_tcpx_start(run.settings, *profile, run.job, model)) {
      fmt::print("{}\n", printable(step));
    }
    return true;
  } catch (const std::exception& error) {
    job::log_error("would fail, and drain the node: {}", error.what());
    return false;
  }
}

}  // namespace
}  // namespace rdma_probe::hooks

int main(int argc, char** argv) {
  using namespace rdma_probe;
  using namespace rdma_probe::hooks;
  return run_hook({"prolog", "For Slurm's Prolog=: caches the node's topology, and on A3 nodes starts the TCPX daemon.",
                   run_prolog, describe_prolog},
                  argc, argv);
}
