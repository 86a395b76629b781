#include "job/slurm_jobs.hpp"

#include <unistd.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "client/commands.hpp"
#include "job/log.hpp"
#include "job/trust.hpp"

namespace rdma_probe::job {
namespace {

// 0 where it is not known.
pid_t parent_of(pid_t process) {
  const std::string stat = read_attribute(fmt::format("/proc/{}/stat", process)).value_or("");
  const auto fields = split(stat.substr(stat.rfind(')') + 1), " ");  // after the name: the state, then the parent
  return fields.size() < 2 ? 0 : parse_number<pid_t>(fields[1]).value_or(0);
}

// The Slurm that runs us has tools of the right release, wherever it is installed. With PrologFlags=RunInJob that is
// slurmstepd, a site's own script may stand in between, and after an upgrade the name ends in " (deleted)".
std::optional<Path> prefix_of_running_slurm() {
  for (pid_t process = getppid(); process > 0; process = parent_of(process)) {
    std::error_code ignored;
    const Path program = std::filesystem::read_symlink(fmt::format("/proc/{}/exe", process), ignored);
    const std::string name = program.filename().string().substr(0, program.filename().string().find(' '));
    if (name == "slurmd" || name == "slurmstepd") return program.parent_path().parent_path();
  }
  return std::nullopt;
}

Path find_squeue() {
  if (!environment_value("SLURM_CONF")) throw Error("SLURM_CONF is not set");
  std::vector<Path> folders = {"/usr/local/bin", "/usr/bin", "/opt/slurm/bin"};
  if (const auto prefix = prefix_of_running_slurm()) folders.insert(folders.begin(), *prefix / "bin");
  for (const Path& folder : folders) {
    if (access((folder / "squeue").c_str(), X_OK) == 0) return folder / "squeue";
  }
  throw Error("squeue was not found; set its path as 'squeue' in the configuration");
}

// squeue fetches a single job alone. For a list of jobs or a node it fetches all of the cluster's, and filters them.
std::vector<slurm::Row> ask_about(const JobSettings& settings, JobId job, std::vector<std::string> options,
                                  Deadline deadline) {
  const Path squeue = settings.squeue.empty() ? find_squeue() : settings.squeue;
  if (const auto reason = why_untrusted(squeue)) throw Error("{}", *reason);
  std::vector<std::string> environment;
  if (const auto conf = environment_value("SLURM_CONF")) environment.push_back("SLURM_CONF=" + *conf);
  options.insert(options.begin() + 1, fmt::format("--jobs={}", job));
  return slurm::squeue(std::move(options), 1, {.deadline = deadline, .environment = environment}, squeue);
}

bool is_on_node(const JobSettings& settings, JobId job, const std::string& node_name, Deadline deadline) {
  bool listed = false;
  for (const slurm::Row& row : ask_about(settings, job, {"--format=%A", "--nodelist=" + node_name}, deadline)) {
    const std::string& line = row[0];
    if (!parse_job_id(line)) throw Error("squeue printed '{}', which is not a job id", line);
    listed = listed || parse_job_id(line) == job;
  }
  return listed;
}

}  // namespace

std::set<JobId> jobs_gone_from_node(const JobSettings& settings, const std::string& node_name,
                                    const std::set<JobId>& jobs, Deadline deadline) {
  std::set<JobId> gone;
  if (jobs.empty()) return gone;
  try {
    if (node_name.empty()) throw Error("SLURMD_NODENAME is not set");
    for (const JobId job : jobs) {
      if (!is_on_node(settings, job, node_name, deadline)) gone.insert(job);
    }
  } catch (const Error& error) {
    log_info("other jobs on this node are taken to be running, since Slurm could not be asked: {}", error.what());
  }
  return gone;
}

bool may_share_nodes_with_other_users(const JobSettings& settings, JobId job) {
  // The prolog is told from Slurm 23.02, and from 26.05 in two variables.
  std::optional<std::string> sharing = environment_value("SLURM_JOB_OVERSUBSCRIBE");
  if (const auto exclusive = environment_value("SLURM_JOB_EXCLUSIVE"); exclusive && sharing != "YES")
    return exclusive != "NODE" && exclusive != "USER" && exclusive != "TOPO";
  if (!sharing) {
    const std::vector<slurm::Row> rows = ask_about(settings, job, {"--format=%h"}, Deadline(10s));
    if (rows.empty()) throw Error("squeue does not list it");
    sharing = rows.front().front();
  }
  return sharing != "NO" && sharing != "USER" && sharing != "TOPO";
}

}  // namespace rdma_probe::job
