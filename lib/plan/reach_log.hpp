#pragma once

#include <unordered_map>
#include <vector>

#include "plan/run_state.hpp"

namespace rdma_probe::plan {

// Runs reach checks and remembers those that failed.
class ReachLog {
 public:
  struct Miss {
    Outcome outcome;  // the latest
    std::uint32_t tries = 0;
  };

  explicit ReachLog(RunState& run) : run_(run), missed_peers_(run.fabric.ports.size()) {}

  // Repeats, and links of lost nodes, are passed over.
  void check(const std::vector<Link>& links);

  // Null unless a check of the link failed, whatever came of a later one.
  const Miss* miss(const Link& link) const;
  // Failed every time, and more than once.
  bool dead(const Link& link) const;
  const std::vector<PortId>& missed_peers(PortId port) const { return missed_peers_[port]; }
  bool orphan(PortId port) const { return !missed_peers_[port].empty() && !run_.reachability.works(port); }

 private:
  RunState& run_;
  std::unordered_map<std::uint64_t, Miss> misses_;
  std::vector<std::vector<PortId>> missed_peers_;
};

// Turns the failed checks into faults, warnings and failed trials. `excused` links were only proposed wrongly.
void judge_reach(RunState& run, const ReachLog& log, const std::vector<Link>& proposed,
                 const std::unordered_set<std::uint64_t>& excused);

}  // namespace rdma_probe::plan
