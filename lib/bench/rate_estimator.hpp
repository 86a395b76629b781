#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "base/deadline.hpp"

namespace rdma_probe::bench {

// The rate of a rising count, from one observation to a later one. Neither filling nor draining a queue is part of
// that span, so a slow link reads as true as a fast one.
class RateEstimator {
 public:
  struct Pace {
    Duration slice;                          // the least time between two looks at the estimate
    Duration limit;                          // when to give up on it settling
    Duration early_limit = Duration::max();  // the same, once `early_count` have been counted
    std::uint64_t early_count = 0;
  };

  // With `fixed` the span is that long. It never ends before `min_count` more have been counted.
  RateEstimator(Pace pace, std::optional<double> fixed_s, std::uint64_t min_count, std::uint64_t count,
                Clock::time_point now);

  // True once the span is complete.
  bool observe(std::uint64_t count, Clock::time_point now);

  std::uint64_t count() const { return count_; }
  Duration elapsed() const { return elapsed_; }
  // Absent for a fixed span.
  std::optional<bool> steady() const { return fixed_ ? std::nullopt : std::optional(steady_); }

 private:
  bool settled() const;

  Pace pace_;
  bool fixed_;
  std::uint64_t min_count_;
  std::uint64_t first_count_;
  Clock::time_point start_;
  std::uint64_t count_ = 0;
  Duration elapsed_{};
  Duration slice_end_;
  std::array<float, 2048> estimates_;  // the running estimate at the end of each slice
  std::size_t slices_ = 0;
  bool steady_ = false;
};

}  // namespace rdma_probe::bench
