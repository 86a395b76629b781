#pragma once

#include "plan/probe.hpp"

namespace rdma_probe::coordinator {

// The record of a run that has ended, with its findings and notes in words. It uses up the probe.
RunRecord conclude(plan::Probe& probe);
// A saved record with a new verdict, from its results and never from its findings.
RunRecord judge_again(RunRecord saved);

}  // namespace rdma_probe::coordinator
