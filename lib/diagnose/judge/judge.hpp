#pragma once

#include "judge/diagnosis.hpp"

namespace rdma_probe::judge {

// Names the fewest bad parts that explain the results, and says what would settle the rest. It starts no traffic and
// keeps no state, so the same evidence always gives the same diagnosis.
Diagnosis diagnose(const Fabric& fabric, const RunRecord& evidence, const Flows& flows);
// Once no more will be measured. It adds a conclusion for each NIC that is left untested for no other reason.
Verdict give_verdict(const Fabric& fabric, Diagnosis& diagnosis);

}  // namespace rdma_probe::judge
