#pragma once

#include "fabric/fabric.hpp"

namespace rdma_probe::judge {

// The odd node out: settings that differ between like nodes, and a partition that NCCL would not find. These are only
// warnings, and bear on no measurement, so they are looked for once, when the run has ended.
std::vector<Conclusion> find_differences(const fabric::Fabric& fabric);

}  // namespace rdma_probe::judge
