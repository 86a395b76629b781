#pragma once

#include <vector>

#include "plan/run_state.hpp"

namespace rdma_probe::plan {

// Turns the faults into findings and warnings: folds them into the switch or node that they share, and adds the
// counters and oddities that corroborate them. `links` are all that were checked, working or not.
void write_findings(RunState& run, const std::vector<Link>& links);

// Names the switches that account for faults. Gives, per fault, whether one does.
std::vector<bool> blame_switches(RunState& run, const std::vector<Link>& links);

}  // namespace rdma_probe::plan
