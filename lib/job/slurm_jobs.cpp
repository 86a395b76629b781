#include "job/slurm_jobs.hpp"

#include <unistd.h>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "job/log.hpp"

namespace rdma_probe::job {
namespace {

Path find_squeue() {
  if (!environment_value("SLURM_CONF")) throw Error("SLURM_CONF is not set");
  // Our parent is slurmd, whose tools are of the right release wherever it is installed.
  std::error_code ignored;
  const Path parent = std::filesystem::read_symlink(fmt::format("/proc/{}/exe", getppid()), ignored);
  std::vector<Path> folders = {"/usr/local/bin", "/usr/bin", "/opt/slurm/bin"};
  if (parent.filename() == "slurmd") folders.insert(folders.begin(), parent.parent_path().parent_path() / "bin");
  for (const Path& folder : folders) {
    if (access((folder / "squeue").c_str(), X_OK) == 0) return folder / "squeue";
  }
  throw Error("squeue was not found; set its path as 'squeue' in the configuration");
}

std::set<JobId> ask_squeue(const JobSettings& settings, const std::string& node_name, Deadline deadline) {
  if (node_name.empty()) throw Error("SLURMD_NODENAME is not set");
  const Path squeue = settings.squeue.empty() ? find_squeue() : settings.squeue;
  // Only SLURM_CONF is passed on: an SQUEUE_* variable could filter live jobs out of the answer.
  ProcessSpec spec{.argv = {squeue, "--noheader", "--all", "--array", "--format=%A", "--nodelist=" + node_name},
                   .environment = std::vector<std::string>()};
  if (const auto conf = environment_value("SLURM_CONF")) spec.environment->push_back("SLURM_CONF=" + *conf);
  const ProcessOutput output = run_process(spec, "", deadline);
  if (output.status != 0) throw Error("squeue ended with status {}: {}", output.status, trim(output.err));
  std::set<JobId> jobs;
  for (const std::string& line : split(output.out, "\n")) {
    const auto id = parse_job_id(line);
    if (!id) throw Error("squeue printed '{}', which is not a job id", line);
    jobs.insert(*id);
  }
  return jobs;
}

}  // namespace

std::optional<std::set<JobId>> jobs_on_node(const JobSettings& settings, const std::string& node_name,
                                            Deadline deadline) {
  try {
    return ask_squeue(settings, node_name, deadline);
  } catch (const Error& error) {
    log_info("other jobs on this node are taken to be running, since Slurm could not be asked: {}", error.what());
    return std::nullopt;
  }
}

}  // namespace rdma_probe::job
