#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"

namespace rdma_probe::job {

// A number, so that nothing else can reach a path or a container's name through it.
using JobId = std::uint32_t;

// What slurmd tells a prolog or epilog about the job.
struct Job {
  JobId id = 0;
  int restart_count = 0;
  std::string node_name;          // empty when Slurm gave none that is valid
  std::optional<int> node_count;  // of this component, in a heterogeneous job
  std::optional<JobId> leader;    // of a heterogeneous job: the id that its script has in SLURM_JOB_ID
  std::optional<uid_t> uid;
  std::vector<int> gpus;  // Slurm's indexes

  bool spans_nodes() const { return leader || node_count.value_or(1) > 1; }
};

// Whether it can be the name of a node, and so of a file.
bool is_node_name(std::string_view name);
// Decimal, without sign or leading zeros: one spelling for each job.
std::optional<JobId> parse_job_id(std::string_view text);
// The jobs that have an entry named <prefix><id> in the folder.
std::vector<JobId> job_ids_in(const Path& folder, std::string_view prefix);
// Throws UsageError without a valid SLURM_JOB_ID. Other variables that are not valid are logged and left out.
Job job_from_environment();

}  // namespace rdma_probe::job
