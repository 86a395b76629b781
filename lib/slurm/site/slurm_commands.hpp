#pragma once

#include <cstdint>
#include <string>
#include <vector>
#include "client/commands.hpp"

namespace rdma_probe::site {

using Nodes = std::vector<std::string>;

// A line for the user, on standard error.
void tell(std::string_view message);

// A job as slurmctld has it now.
struct SlurmJob {
  std::string id;  // "12_3" for a task of an array, whose plain number may stand for the whole array
  bool is_batch = false;
  bool may_requeue = false;
  std::uint32_t restarts = 0;
  std::string partition;
  Nodes nodes;
  Nodes excluded_nodes;
  Nodes required_nodes;
};
// The job that this process is in. Throws Error if there is none.
SlurmJob own_job();

}  // namespace rdma_probe::site
