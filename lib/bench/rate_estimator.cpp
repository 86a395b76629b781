#include "bench/rate_estimator.hpp"

#include <cmath>

namespace rdma_probe::bench {

RateEstimator::RateEstimator(Pace pace, std::optional<double> fixed_s, std::uint64_t min_count, std::uint64_t count,
                             Clock::time_point now)
    : pace_(fixed_s ? Pace{.slice = pace.slice, .limit = from_seconds(*fixed_s)} : pace),
      fixed_(fixed_s),
      min_count_(std::max<std::uint64_t>(min_count, 1)),
      first_count_(count),
      start_(now),
      slice_end_(pace.slice) {}

bool RateEstimator::observe(std::uint64_t count, Clock::time_point now) {
  count_ = count - first_count_;
  elapsed_ = now - start_;
  if (!fixed_ && elapsed_ >= slice_end_ && slices_ < estimates_.size()) {
    estimates_[slices_++] = static_cast<float>(static_cast<double>(count_) / to_seconds(elapsed_));
    slice_end_ = elapsed_ + pace_.slice;
    steady_ = settled();
  }
  const bool had_its_chance = count_ >= pace_.early_count && elapsed_ >= pace_.early_limit;
  return count_ >= min_count_ && (steady_ || had_its_chance || elapsed_ >= pace_.limit);
}

// An error at the start of the span fades as 1/t, so the drift over its second half bounds that error too.
bool RateEstimator::settled() const {
  constexpr std::size_t min_slices = 16;
  constexpr float tolerance = 0.005F;
  if (slices_ < min_slices) return false;
  const float latest = estimates_[slices_ - 1];
  return std::all_of(estimates_.begin() + slices_ / 2 - 1, estimates_.begin() + slices_,
                     [latest](float earlier) { return std::abs(earlier - latest) < tolerance * latest; });
}

}  // namespace rdma_probe::bench
