#pragma once

#include "fabric/fabric.hpp"

namespace rdma_probe::judge {

// The odd node out: settings that differ between like nodes, a node that lacks the GPUDirect of the others, and a
// partition that NCCL would not find. These are plain rules, which no measurement can overturn.
std::vector<Conclusion> find_differences(const fabric::Fabric& fabric);

}  // namespace rdma_probe::judge
