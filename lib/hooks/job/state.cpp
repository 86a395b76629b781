#include "job/state.hpp"

#include <algorithm>
#include <iterator>
#include <map>
#include <random>

#include "base/text.hpp"
#include "job/log.hpp"
#include "job/slurm_jobs.hpp"
#include "job/stored.hpp"

namespace rdma_probe::job {
namespace {

constexpr std::string_view job_prefix = "job-";
constexpr Duration folder_lock_wait = 2s;
constexpr Duration sweep_answer_wait = 2s;
// Each job is a question to slurmctld. On a node with more, a different few are picked each time.
constexpr std::size_t most_jobs_in_a_sweep = 4;

// job-<id>/run.json
struct RunRecord {
  std::string schema = "rdma-probe-run/1";
  std::string boot_id;
  std::string node_name;
  std::string run_id;  // tells a requeued job's new folder from its old one
  RDMA_PROBE_FIELDS(schema, boot_id, node_name, run_id)
};

RunRecord run_record(const JobSettings& settings, JobId job) {
  return load_stored<RunRecord>(job_folder(settings, job) / "run.json").value_or(RunRecord{});
}

Descriptor lock_job_folders(const JobSettings& settings) {
  make_trusted_folder(settings.state_dir);
  auto lock = lock_file(settings.state_dir / "lock", Deadline(folder_lock_wait));
  if (!lock) throw Error("another prolog or epilog keeps {} locked", settings.state_dir.string());
  return std::move(*lock);
}

std::map<JobId, RunRecord> other_runs(const JobSettings& settings, JobId current) {
  std::map<JobId, RunRecord> runs;
  for (const JobId job : job_ids_in(settings.state_dir, job_prefix)) {
    if (job != current) runs[job] = run_record(settings, job);
  }
  return runs;
}

// The stamp spares slurmctld a question from every job on a shared node.
bool take_turn_to_ask(const JobSettings& settings) {
  const Descriptor lock = lock_job_folders(settings);
  const Path stamp = settings.state_dir / "last-sweep";
  std::error_code missing;
  const auto asked = std::filesystem::last_write_time(stamp, missing);
  if (!missing && std::chrono::abs(std::chrono::file_clock::now() - asked) < settings.sweep_interval) return false;
  publish_file(stamp, "");
  return true;
}

void sweep_run(const JobSettings& settings, JobId job, const RunRecord& seen, std::string_view evidence) {
  const Descriptor lock = lock_job_folders(settings);
  if (run_record(settings, job).run_id != seen.run_id) return;
  remove_tree(job_folder(settings, job));
  log_info("removed the state that job {} left behind: {}", job, evidence);
}

}  // namespace

std::string current_boot_id(const Path& sysroot) {
  return read_attribute(sysroot / "proc/sys/kernel/random/boot_id").value_or("");
}

bool is_other_boot(std::string_view recorded_id, std::string_view current_id) {
  return !recorded_id.empty() && !current_id.empty() && recorded_id != current_id;
}

Path job_folder(const JobSettings& settings, JobId job) {
  return settings.state_dir / fmt::format("{}{}", job_prefix, job);
}

void create_job_folder(const JobSettings& settings, const Job& job) {
  const Descriptor lock = lock_job_folders(settings);
  const Path folder = job_folder(settings, job.id);
  remove_tree(folder);
  make_trusted_folder(folder);
  const RunRecord run{
      .boot_id = current_boot_id(settings.sysroot), .node_name = job.node_name, .run_id = random_hex(8)};
  publish_file(folder / "run.json", stored_text(run));
}

void remove_job_folder(const JobSettings& settings, JobId job) {
  if (!path_present(job_folder(settings, job))) return;
  const Descriptor lock = lock_job_folders(settings);
  remove_tree(job_folder(settings, job));
}

void sweep_job_folders(const JobSettings& settings, const Job& current) {
  const std::string boot_id = current_boot_id(settings.sysroot);
  const std::map<JobId, RunRecord> runs = other_runs(settings, current.id);
  std::vector<JobId> undecided;
  for (const auto& [job, run] : runs) {
    if (is_other_boot(run.boot_id, boot_id)) {
      sweep_run(settings, job, run, "the node has rebooted since");
    } else if (run.node_name.empty() || run.node_name == current.node_name) {
      undecided.push_back(job);
    }
  }
  if (undecided.empty() || !take_turn_to_ask(settings)) return;
  std::set<JobId> asked;
  std::sample(undecided.begin(), undecided.end(), std::inserter(asked, asked.end()), most_jobs_in_a_sweep,
              std::random_device());
  for (const JobId job : jobs_gone_from_node(settings, current.node_name, asked, Deadline(sweep_answer_wait))) {
    sweep_run(settings, job, runs.at(job), "Slurm no longer has it on this node");
  }
}

bool has_other_jobs(const JobSettings& settings, JobId current) { return !other_runs(settings, current).empty(); }

}  // namespace rdma_probe::job
