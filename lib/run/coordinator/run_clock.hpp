#pragma once

#include <algorithm>
#include <utility>

#include "base/deadline.hpp"

namespace rdma_probe::coordinator {

// The time for which a run has been able to make progress. Limits are counted in it, so that time spent suspended does
// not use them up.
class RunClock {
 public:
  Duration now() const { return elapsed_; }

  // Call it at least twice a second. A much longer gap means that this process was itself stopped or busy.
  void advance(bool paused) {
    const Clock::time_point now = Clock::now();
    const Duration step = now - std::exchange(advanced_at_, now);
    if (!paused) elapsed_ += std::min<Duration>(step, 1s);
  }

 private:
  Duration elapsed_{};
  Clock::time_point advanced_at_ = Clock::now();
};

}  // namespace rdma_probe::coordinator
