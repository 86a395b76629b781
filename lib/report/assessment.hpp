#pragma once

#include "plan/probe.hpp"

namespace rdma_probe::report {

// The verdict, findings and notes, in words. It has no trials.
Assessment assess(const plan::Probe& probe);
// The same with the trials, which are moved out of the probe's evidence.
Assessment take_assessment(plan::Probe& probe);

}  // namespace rdma_probe::report
