#pragma once

#include <set>

#include "watch/job_nics.hpp"

namespace rdma_probe::watch {

// What the job's own connections and our reach checks show of one NIC.
struct Reach {
  bool works = false;  // with some peer
  bool unreachable = false;
  bool in_doubt = false;               // a check of it failed, and no unreachable NIC accounts for that
  std::set<std::size_t> silent_peers;  // with which a connection has stalled, or a check failed
};

// Silence is held against both ends, until a third NIC tells them apart. Checks that fail everywhere name nobody, since
// a firewall does that too.
std::vector<Reach> judge_reach(const JobNics& nics, const std::vector<ReachCheck>& checks, const Policy& policy);

}  // namespace rdma_probe::watch
