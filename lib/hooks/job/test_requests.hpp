#pragma once

#include <sys/types.h>

#include "base/files.hpp"
#include "job/job.hpp"

// Jobs ask the patrol to test the nodes that they found bad. Slurm's controller files each request when the job ends,
// as NODE@UID, and creates the file `wake`, which systemd watches. So it is Slurm that says whose request it is.
namespace rdma_probe::job {

// No setting moves it, since EpilogSlurmctld is not told where the configuration is.
inline constexpr const char* request_folder = "/var/spool/rdma-probe";
// Of the patrol's own jobs.
inline constexpr std::string_view patrol_job_prefix = "rdma-probe-patrol-";

struct TestRequest {
  Path file;
  std::string node;
  uid_t uid = 0;
  std::string job_id;
  std::int64_t made_at_s = 0;  // since 1970
};

// Throws UsageError if the folder is missing, or if users can write in it.
std::vector<TestRequest> waiting_requests();
// For EpilogSlurmctld. It also wakes the patrol for an earlier request whose node the job gives back.
void file_requests_of(const Job& job);

}  // namespace rdma_probe::job
