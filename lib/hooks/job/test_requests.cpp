#include "job/test_requests.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/hostlist.hpp"
#include "base/text.hpp"
#include "job/job_note.hpp"
#include "job/log.hpp"
#include "job/root_files.hpp"

namespace rdma_probe::job {
namespace {

bool gives_back_a_requested_node(const std::vector<TestRequest>& waiting) {
  if (waiting.empty() || environment_value("SLURM_JOB_NAME").value_or("").starts_with(patrol_job_prefix)) return false;
  const std::vector<std::string> nodes = expand_hostlist(environment_value("SLURM_JOB_NODELIST").value_or(""));
  return std::ranges::any_of(waiting,
                             [&](const TestRequest& each) { return std::ranges::count(nodes, each.node) > 0; });
}

}  // namespace

std::vector<TestRequest> waiting_requests() {
  const Path folder = request_folder;
  struct stat status {};
  if (stat(folder.c_str(), &status) != 0 || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    throw UsageError("jobs' requests need a folder that only SlurmUser can change; run `install -d -m 755 -o slurm {}`",
                     request_folder);
  }
  std::vector<TestRequest> requests;
  for (const std::string& name : list_folder(folder)) {
    const Path file = folder / name;
    const std::vector<std::string> parts = split(name, "@");
    const auto uid = parts.size() == 2 && is_node_name(parts[0]) ? parse_number<uid_t>(parts[1]) : std::nullopt;
    if (!uid || lstat(file.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    requests.push_back({file, parts[0], *uid, read_attribute(file).value_or(""), status.st_mtime});
  }
  return requests;
}

void file_requests_of(const Job& job) {
  const std::vector<std::string> suspects = note_from_environment().suspects;
  if (suspects.empty() && !path_present(request_folder)) return;
  const Path folder = request_folder;
  const std::vector<TestRequest> waiting = waiting_requests();
  bool wakes = gives_back_a_requested_node(waiting);
  if (!job.uid) throw Error("SLURM_JOB_UID is not set");
  std::size_t users_count = std::ranges::count(waiting, *job.uid, &TestRequest::uid);
  for (const std::string& node : suspects) {
    const Path file = folder / fmt::format("{}@{}", node, *job.uid);
    if (!path_present(file) && ++users_count > JobNote::most_suspects) {
      log_warning("{} is not passed to the patrol, since user {} has too many requests waiting", node, *job.uid);
      break;
    }
    publish_file(file, fmt::format("{}\n", job.id));
    wakes = true;
  }
  if (wakes) publish_file(folder / "wake", "");
}

}  // namespace rdma_probe::job
