#pragma once

#include "plan/faults.hpp"
#include "plan/remarks.hpp"

namespace rdma_probe::plan {

// Accounts for what will not be measured: ports that are down or have no address, NICs that a node lacks, and NICs
// without a counterpart.
void review_coverage(const Fabric& fabric, Faults& faults, Remarks& remarks);

}  // namespace rdma_probe::plan
