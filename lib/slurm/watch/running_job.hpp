#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>
#include "client/commands.hpp"

namespace rdma_probe::watch {

struct RunningJob {
  std::string id;      // as squeue shows it: 12, 12_3 or 12+1
  std::string number;  // what srun takes
  std::vector<std::string> nodes;
  uid_t owner = 0;
};

// Throws UsageError for a job that is unknown or, except for root, another user's. Throws Error for one that is not
// running.
RunningJob find_running_job(const std::string& id);
// The same from squeue's lines.
RunningJob running_job_in(const std::vector<slurm::Row>& listing, const std::string& id, uid_t user);

}  // namespace rdma_probe::watch
