#include "watch/running_job.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/hostlist.hpp"
#include "base/text.hpp"

namespace rdma_probe::watch {
namespace {

constexpr const char* job_format = "--format=%i|%A|%U|%u|%T|%N|%r";

struct ListedJob {
  std::string id;
  std::string number;
  std::optional<uid_t> uid;
  std::string user;
  std::string state;
  std::string nodes;
  std::string reason;
};

[[noreturn]] void refuse_unknown_job(const std::string& id) {
  throw UsageError("Slurm knows no job {}; `squeue --me` lists yours", id);
}

ListedJob job_meant(const std::vector<slurm::Row>& listing, const std::string& id) {
  std::vector<ListedJob> jobs;
  for (const slurm::Row& columns : listing) {
    jobs.push_back(
        {columns[0], columns[1], parse_number<uid_t>(columns[2]), columns[3], columns[4], columns[5], columns[6]});
    if (jobs.back().id == id) return jobs.back();
  }
  if (jobs.empty()) refuse_unknown_job(id);
  if (jobs.size() == 1) return jobs.front();
  // The example is the first part that runs, or else the last part.
  const auto example =
      std::find_if(jobs.begin(), jobs.end() - 1, [](const ListedJob& job) { return job.state == "RUNNING"; });
  throw UsageError("job {} has {} parts; name one, such as --job {}", id, jobs.size(), example->id);
}

}  // namespace

RunningJob running_job_in(const std::vector<slurm::Row>& listing, const std::string& id, uid_t user) {
  const ListedJob job = job_meant(listing, id);
  if (!job.uid || (job.uid != user && user != 0))
    throw UsageError("job {} belongs to {}, and only its owner and root can watch it", job.id, job.user);
  if (job.state == "PENDING")
    throw Error("job {} is not running: it is pending ({}); watch it once it has started", job.id, job.reason);
  if (job.state != "RUNNING") throw Error("job {} is not running: its state is {}", job.id, job.state);
  return {job.id, job.number, expand_hostlist(job.nodes), *job.uid};
}

RunningJob find_running_job(const std::string& id) {
  slurm::check_job_id(id);
  return running_job_in(slurm::squeue({"--states=all", "--jobs=" + id, job_format}, 7), id, getuid());
}

}  // namespace rdma_probe::watch
