#pragma once

#include <map>

#include "base/descriptor.hpp"
#include "base/files.hpp"
#include "model/run_record.hpp"

// What the patrol drains for, how it knows its own drains, and what it remembers of them.
namespace rdma_probe::site {

// Whether the finding is a fault of the node's own NICs, rather than of its settings or of anything that it shares.
bool warrants_drain(const Finding& finding);
// After the prefix, its first 20 characters name the NIC and the fault, since `sinfo -R` shows no more.
std::string drain_reason(const Finding& finding, const std::string& prefix, bool stays_out);
bool is_patrols_drain(const std::string& reason);
// Whether that drain ends once the node does well.
bool may_resume(const std::string& reason);

// Keeps other patrols out for as long as it lives, and not a moment longer.
class DrainRecord {
 public:
  // Throws Error if another patrol has the folder.
  explicit DrainRecord(const Path& folder);

  std::size_t drains_this_week(const std::string& node) const;
  void add_drain(const std::string& node);

 private:
  Path file_;
  Descriptor lock_;
  std::map<std::string, std::vector<std::int64_t>> drains_;  // per node, in seconds since 1970
};

}  // namespace rdma_probe::site
