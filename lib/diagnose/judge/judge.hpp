#pragma once

#include "judge/diagnosis.hpp"

namespace rdma_probe::judge {

// Names the fewest bad parts that explain the results, and says what would settle the rest. It starts no traffic and
// keeps no state, so the same evidence always gives the same diagnosis.
Diagnosis diagnose(const Fabric& fabric, const RunRecord& evidence, const Flows& flows);

}  // namespace rdma_probe::judge
