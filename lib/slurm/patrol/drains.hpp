#pragma once

#include <map>

#include "base/descriptor.hpp"
#include "base/files.hpp"
#include "model/run_record.hpp"
#include "patrol/node_states.hpp"

// What the patrol drains for, how it knows its own drains, and what it remembers.
namespace rdma_probe::patrol {

inline constexpr std::string_view nccl_part = "NCCL";

bool is_of_one_node(const Finding& finding);
// Of such a finding: the NIC, "NICs", or nccl_part.
std::string faulty_part(const Finding& finding);
// Whether the finding is a fault of the node's own NICs, rather than of its settings or of anything that it shares.
bool warrants_drain(const Finding& finding);
// After the prefix, its first 20 characters name the NIC and the fault, since `sinfo -R` shows no more.
std::string drain_reason(const Finding& finding, const std::string& prefix, bool stays_out);
bool is_patrols_drain(const std::string& reason);
// Whether that drain ends once the node does well.
bool may_resume(const std::string& reason);
bool was_found_by_nccl(const std::string& reason);

// Keeps other patrols out for as long as it lives, and not a moment longer. A folder that cannot be trusted, read or
// written is a UsageError.
class DrainRecord {
 public:
  // Throws Error if another patrol still has the folder after `longest_wait`.
  explicit DrainRecord(const Path& folder, Duration longest_wait = 0s);

  // For its jobs and its reservation. Patrols with other folders may be at work, and have other names.
  const std::string& patrol_name() const { return patrol_name_; }

  std::size_t drains_this_week(const std::string& node) const;
  void add_drains(const Nodes& drained);

  // Why a node was drained before its retest, which Slurm forgets when it is undrained.
  std::optional<std::string> fenced_reason(const std::string& node) const;
  void set_fenced_reasons(std::map<std::string, std::string> reasons);

  // Changes to these are kept by the next save().
  NodeStates nodes;
  std::int64_t whole_pass_at_s = 0;
  std::map<std::string, std::vector<std::int64_t>>
      requested_at_s;  // per user id, the last hour's scans that drained nothing

  void save() const;

 private:
  void load();

  Path file_;
  Descriptor lock_;
  std::string patrol_name_;
  std::map<std::string, std::vector<std::int64_t>> drains_;  // per node, in seconds since 1970
  std::map<std::string, std::string> fenced_reasons_;
};

}  // namespace rdma_probe::patrol
