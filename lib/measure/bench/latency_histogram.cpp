#include "bench/latency_histogram.hpp"

#include <algorithm>
#include <cmath>

namespace rdma_probe::bench {

double LatencyHistogram::middle_of(std::size_t bucket) {
  const std::size_t dropped = std::max<std::size_t>(bucket >> (precision_bits - 1), 1) - 1;
  const std::uint64_t lowest = (bucket - (dropped << (precision_bits - 1))) << dropped;
  return static_cast<double>(lowest) + static_cast<double>((std::uint64_t{1} << dropped) - 1) / 2;
}

double LatencyHistogram::percentile_ns(double fraction) const {
  const auto rank = static_cast<std::uint64_t>(std::ceil(fraction * static_cast<double>(count_) - 1e-9));
  if (rank >= count_) return static_cast<double>(max_seen_ns_);
  std::size_t bucket = bucket_of(std::min(min_ns_, max_ns));
  for (std::uint64_t seen = buckets_[bucket]; seen < rank;) seen += buckets_[++bucket];
  return std::clamp(middle_of(bucket), static_cast<double>(min_ns_), static_cast<double>(max_seen_ns_));
}

LatencyFigures LatencyHistogram::figures_us(double scale) const {
  const double us = scale / 1000;
  const auto count = static_cast<double>(count_);
  const double variance = count_ > 1 ? std::max(sum_of_squares_ - sum_ * sum_ / count, 0.0) / (count - 1) : 0;
  return {.min = static_cast<double>(min_ns_) * us,
          .median = percentile_ns(0.5) * us,
          .mean = (origin_ns_ + sum_ / count) * us,
          .stdev = std::sqrt(variance) * us,
          .p90 = percentile_ns(0.9) * us,
          .p99 = percentile_ns(0.99) * us,
          .p999 = percentile_ns(0.999) * us,
          .max = static_cast<double>(max_seen_ns_) * us};
}

}  // namespace rdma_probe::bench
