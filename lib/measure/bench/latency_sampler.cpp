#include "bench/latency_sampler.hpp"

#include <cmath>

namespace rdma_probe::bench {

bool LatencySampler::review() {
  const Duration time_limit = settings_.quick || settings_.brisk ? 30ms : 100ms;
  constexpr std::uint64_t min_samples = 10;
  const std::uint64_t first_median_samples = settings_.quick ? 24 : 500;
  const std::uint64_t count = histogram_.count();
  if (settings_.iterations || settings_.duration_s) {
    next_review_count_ = settings_.iterations.value_or(UINT64_MAX);
    next_review_time_ = settings_.duration_s ? from_seconds(*settings_.duration_s) : Duration::max();
    return count >= next_review_count_ || elapsed_ >= next_review_time_;
  }
  steady_ = false;
  if (count >= first_median_samples) {
    const double median_ns = histogram_.percentile_ns(0.5);
    steady_ = settings_.quick ? uncertainty() <= quick_goal : std::abs(median_ns - last_median_ns_) <= 0.01 * median_ns;
    last_median_ns_ = median_ns;
    // The judge goes by the least latency, for which a few dozen samples are plenty.
    if (settings_.quick && count >= 2 * first_median_samples) return true;
  }
  next_review_count_ = std::max(2 * count, first_median_samples);
  next_review_time_ = time_limit;
  return *steady_ || (elapsed_ >= time_limit && count >= min_samples && !wants_more_of_a_slow_link());
}

// The median of a slow link's first few dozen samples reads high. Slow TCP means busy hosts, which time does not cure.
bool LatencySampler::wants_more_of_a_slow_link() const {
  constexpr std::uint64_t ample_samples = 300;
  return !over_tcp_ && !settings_.brisk && !settings_.quick && histogram_.count() < ample_samples && elapsed_ < 500ms;
}

// In 19 cases of 20 the true median lies between the samples that rank so far below and above the middle.
double LatencySampler::uncertainty() const {
  const double reach = std::min(0.98 / std::sqrt(static_cast<double>(histogram_.count())), 0.5);
  const double median_ns = histogram_.percentile_ns(0.5);
  const double widest_ns =
      std::max(median_ns - histogram_.percentile_ns(0.5 - reach), histogram_.percentile_ns(0.5 + reach) - median_ns);
  return std::max(widest_ns / std::max(median_ns, 1.0), 0.001);
}

void LatencySampler::report(Outcome& outcome, double scale) const {
  outcome.latency_us = histogram_.figures_us(scale);
  outcome.messages = histogram_.count();
  outcome.duration_s = to_seconds(elapsed_);
  constexpr std::uint64_t fewest_that_tell = 6;
  if (histogram_.count() >= fewest_that_tell) outcome.uncertainty_percent = 100 * uncertainty();
  outcome.steady = steady_;
}

}  // namespace rdma_probe::bench
