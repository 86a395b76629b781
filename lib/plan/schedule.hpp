#pragma once

#include <vector>

#include "plan/fabric.hpp"

namespace rdma_probe::plan {

// The links that the mode measures if every NIC works, by round and phase.
std::vector<Link> propose_links(const Fabric& fabric);

// Whether bandwidth is measured from each end in turn, so that every NIC both sends and receives.
bool measures_both_ways(const Fabric& fabric);

}  // namespace rdma_probe::plan
