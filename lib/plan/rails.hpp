#pragma once

#include "plan/fabric.hpp"
#include "plan/remarks.hpp"

namespace rdma_probe::plan {

// Puts each port on a rail with its counterparts on the other nodes, by subnet, link type, rate and PCI position.
// A port that is not ready joins one only where it fills its node's gap there. Where nodes have GPUs and the user named
// no NIC, only the rails of the fastest class nearest the GPUs are kept.
void propose_rails(Fabric& fabric, Remarks& remarks);

// Whether two NICs sit in the same slot of their machines. Never true where that is unknown.
bool same_position(const Nic& left, const Nic& right);

}  // namespace rdma_probe::plan
