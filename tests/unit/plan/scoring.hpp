#pragma once

#include <set>

#include "simulated_fabric.hpp"

namespace rdma_probe::plan {

// How a run's conclusions compare with the truth.
struct Score {
  std::size_t named = 0;            // of the bad NICs: by themselves, or with their node or leaf switch
  std::size_t falsely_accused = 0;  // faults that name anything else
  Verdict verdict = Verdict::untested;
  std::uint32_t rounds = 0;
  std::size_t measurements = 0;
  double cpu_s = 0;  // of the judge and the planner
};

Score run_and_score(SimulatedFabric& fabric, const std::set<NicRef>& bad);

}  // namespace rdma_probe::plan
