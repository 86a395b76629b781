#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/deadline.hpp"
#include "base/error.hpp"
#include "base/files.hpp"

namespace rdma_probe::patrol {

// How many nodes the patrol may have drained at once.
struct DrainCap {
  double amount = 5;
  bool is_percent = true;

  // "3" or "5%". Throws UsageError.
  static DrainCap parse(std::string_view text);
  std::size_t of(std::size_t node_count) const;
};

struct PatrolSettings {
  std::optional<std::string> partitions;
  std::vector<std::string> nodes;   // only these, drained or not; by default all
  bool only_requested = false;      // only those that jobs have found bad
  Duration longest_wait{};          // for another patrol
  std::optional<std::string> user;  // whose jobs it runs, where root may have none
  bool acts = false;                // otherwise it only says what it would do
  bool runs_nccl = false;           // on the nodes that have GPUs
  DrainCap cap;
  std::string reason_prefix;
  Path state_dir = "/var/lib/rdma-probe";
  std::vector<Path> outputs;
  std::vector<std::string> probe_arguments;
};

// One pass: scans the idle nodes and drains the bad ones, then retests and resumes those that it drained earlier.
ExitStatus run_patrol(const PatrolSettings& settings);

}  // namespace rdma_probe::patrol
