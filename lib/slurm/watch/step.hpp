#pragma once

#include <string>

#include "base/deadline.hpp"
#include "base/files.hpp"
#include "model/policy.hpp"
#include "watch/running_job.hpp"
#include "watch/sample.hpp"

namespace rdma_probe::watch {

struct StepSettings {
  Duration interval = 3s;
  Duration timeout = 30s;  // for the nodes to start, and again for them to report
  std::string devices;
  Path agent_path;
  bool passive = false;  // no traffic is sent over the NICs
  Policy policy;
};

// Samples every node of the job over the same interval, from a step that shares the job's resources. Then it checks
// the NICs with traffic of its own. SIGINT or SIGTERM ends the interval early, without those checks.
// Throws Error when no node reports.
JobSample sample_job(const RunningJob& job, const StepSettings& settings);

}  // namespace rdma_probe::watch
