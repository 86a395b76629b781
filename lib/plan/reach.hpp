#pragma once

#include <vector>

#include "plan/run_state.hpp"

namespace rdma_probe::plan {

// Checks the proposed links, and names the NICs, links and rails that are dead. Gives the links to measure: those that
// work, mended where nodes are cabled in another order, and in a scan new ones for NICs that lost a peer.
// It takes one round where all is well, and two, rarely three, where not.
std::vector<Link> settle_reachability(RunState& run, const std::vector<Link>& proposed);

// Whether two NICs on different rails are worth a reach check.
bool may_share_network(const Fabric& fabric, const Link& link);

}  // namespace rdma_probe::plan
