#pragma once

#include "plan/run_state.hpp"

namespace rdma_probe::plan {

// Goes through the trials so far, retests what looks wrong, and adds the faults and doubts that remain.
void judge_measurements(RunState& run);

}  // namespace rdma_probe::plan
