#pragma once

#include "plan/series.hpp"

namespace rdma_probe::plan {

// Retests every NIC and link with a poor score, on a quiet fabric, until each is cleared or convicted, and adds the
// faults and doubts that remain.
void hold_inquiry(RunState& run, Series& series);

}  // namespace rdma_probe::plan
