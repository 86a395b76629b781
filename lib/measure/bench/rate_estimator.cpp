#include "bench/rate_estimator.hpp"

#include <cmath>

namespace rdma_probe::bench {

RateEstimator::RateEstimator(Pace pace, std::uint64_t min_count, std::uint64_t count, Clock::time_point now)
    : pace_(pace),
      min_count_(std::max<std::uint64_t>(min_count, 1)),
      first_count_(count),
      start_(now),
      next_look_(pace.slice),
      next_review_(pace.least_looks) {}

bool RateEstimator::observe(std::uint64_t count, Clock::time_point now) {
  count_ = count - first_count_;
  elapsed_ = now - start_;
  if (elapsed_ >= next_look_) {
    next_look_ = elapsed_ + pace_.slice;
    const auto counted = static_cast<double>(count_);
    const double elapsed_s = to_seconds(elapsed_);
    count_squares_ += counted * counted;
    products_ += counted * elapsed_s;
    time_squares_ += elapsed_s * elapsed_s;
    // To ask after every look would stop at the one where the uncertainty is understated by chance.
    if (++looks_ >= next_review_ && count_ >= min_count_ && pace_.goal > 0) {
      next_review_ = looks_ + looks_ / 2;
      steady_ = is_precise_enough();
    }
  }
  const bool had_its_chance = count_ >= pace_.early_count && elapsed_ >= pace_.early_limit;
  return count_ >= min_count_ && (steady_ || had_its_chance || elapsed_ >= pace_.limit);
}

bool RateEstimator::is_precise_enough() const {
  constexpr double roughest = 0.1;
  const double share = uncertainty().value_or(1);
  const double gap = std::abs(pace_.question_per_s * to_seconds(elapsed_) / static_cast<double>(count_) - 1);
  return share <= pace_.goal || (pace_.question_per_s > 0 && share <= std::min(roughest, gap / 2));
}

// From how far the count strayed from the straight line between the span's two ends. This is the self-normalised
// interval for the mean of a time series, which holds although neighbouring slices are not independent, and which
// covers a first or last observation that came late. The factor is its 95% point, and more for a few looks.
std::optional<double> RateEstimator::uncertainty() const {
  constexpr double least = 0.001;  // clocks and rounding
  if (looks_ < 3 || count_ == 0) return std::nullopt;
  const auto looks = static_cast<double>(looks_);
  const double per_s = static_cast<double>(count_) / to_seconds(elapsed_);
  const double squares = count_squares_ - 2 * per_s * products_ + per_s * per_s * time_squares_;
  const double factor = 6.747 * (1.02 + 3.3 / ((looks - 1) * (looks - 1)));
  return std::max(least, factor * std::sqrt(std::max(squares, 0.0) / looks) / static_cast<double>(count_));
}

Rate RateEstimator::rate() const {
  return {count_, to_seconds(elapsed_), uncertainty(), pace_.goal > 0 ? std::optional(steady_) : std::nullopt};
}

}  // namespace rdma_probe::bench
