#pragma once

#include <cstdint>
#include <optional>

#include "base/deadline.hpp"
#include "base/fields.hpp"

namespace rdma_probe::bench {

// A count over a span.
struct Rate {
  std::uint64_t count = 0;
  double elapsed_s = 0;
  std::optional<double> uncertainty;  // as a share; absent where there were too few looks to tell
  std::optional<bool> steady;         // whether it reached the goal; absent for a span of a fixed length
  RDMA_PROBE_FIELDS(count, elapsed_s, uncertainty, steady)
};

// How long to measure.
struct Pace {
  Duration slice{};  // the least time between two looks at the count
  std::uint32_t least_looks = 0;
  double goal = 0;                         // the uncertainty at which to stop; 0 for a span of a fixed length
  Duration limit = Duration::max();        // when to give up on that
  Duration early_limit = Duration::max();  // the same, once `early_count` have been counted
  std::uint64_t early_count = 0;
  double question_per_s = 0;  // a rough figure will do if it lies clearly on one side of this rate

  Pace asking(double rate_per_s) const {
    constexpr std::uint32_t looks_for_a_rough_figure = 6;
    Pace pace = *this;
    pace.question_per_s = rate_per_s;
    if (rate_per_s > 0) pace.least_looks = std::min(least_looks, looks_for_a_rough_figure);
    return pace;
  }
  Pace fixed_at(std::optional<double> seconds) const {
    return seconds ? Pace{.slice = slice, .limit = from_seconds(*seconds)} : *this;
  }
};

// The rate of a rising count, from one observation to a later one. Neither filling nor draining a queue is part of
// that span, so a slow link reads as true as a fast one.
class RateEstimator {
 public:
  // The span never ends before `min_count` more have been counted.
  RateEstimator(Pace pace, std::uint64_t min_count, std::uint64_t count, Clock::time_point now);

  // True once the span is complete.
  bool observe(std::uint64_t count, Clock::time_point now);
  Rate rate() const;

 private:
  std::optional<double> uncertainty() const;
  bool is_precise_enough() const;

  Pace pace_;
  std::uint64_t min_count_;
  std::uint64_t first_count_;
  Clock::time_point start_;
  std::uint64_t count_ = 0;
  Duration elapsed_{};
  Duration next_look_;
  std::uint64_t looks_ = 0;
  std::uint64_t next_review_;
  // Sums over the looks.
  double count_squares_ = 0;
  double products_ = 0;
  double time_squares_ = 0;
  bool steady_ = false;
};

}  // namespace rdma_probe::bench
