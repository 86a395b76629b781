#pragma once

#include "model/planned.hpp"
#include "model/run_record.hpp"

namespace rdma_probe::plan {

// Results come in waves, and a look at all of them takes time. So they are handed over once none has come for so long.
constexpr double lull_s(std::size_t trial_count) { return 0.02 + 1e-6 * static_cast<double>(trial_count); }

// Carries out measurements in the order given, each as soon as its ends are free, and each on fresh queue pairs. Once
// an agent is lost or the run is interrupted, those concerned fail at once with that kind.
class Stream {
 public:
  virtual ~Stream() = default;

  virtual void submit(Planned planned) = 0;
  // Waits for a lull, and appends the results so far. False if nothing was under way.
  virtual bool collect(std::vector<Trial>& trials) = 0;
};

}  // namespace rdma_probe::plan
