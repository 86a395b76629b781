#pragma once

#include "plan/fabric.hpp"
#include "plan/remarks.hpp"

namespace rdma_probe::plan {

// Chooses between RDMA and TCP, and fills in the ports that the settings allow, ready or not.
// Nodes and names that yield no port are remarked on. Throws UsageError for a malformed device name.
void select_ports(Fabric& fabric, Remarks& remarks);

}  // namespace rdma_probe::plan
