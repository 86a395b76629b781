#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "model/outcome.hpp"

namespace rdma_probe::bench {

// Every sample counts, in fixed memory. Minimum, maximum, mean and deviation are exact; a percentile is exact below
// 1,024 ns and within 0.1% above.
class LatencyHistogram {
 public:
  LatencyHistogram() : buckets_(bucket_of(max_ns) + 1) {}

  void record(std::uint64_t ns) {
    ++buckets_[bucket_of(std::min(ns, max_ns))];
    min_ns_ = std::min(min_ns_, ns);
    max_seen_ns_ = std::max(max_seen_ns_, ns);
    // Sums are taken around the first sample, so that a small spread is not lost beside a large mean.
    if (count_++ == 0) origin_ns_ = static_cast<double>(ns);
    const double offset = static_cast<double>(ns) - origin_ns_;
    sum_ += offset;
    sum_of_squares_ += offset * offset;
  }

  std::uint64_t count() const { return count_; }
  // These need at least one sample.
  double percentile_ns(double fraction) const;
  LatencyFigures figures_us(double scale) const;

 private:
  static constexpr unsigned precision_bits = 10;
  static constexpr std::uint64_t max_ns = (std::uint64_t{1} << 40) - 1;

  static std::size_t bucket_of(std::uint64_t ns) {
    const unsigned dropped = std::bit_width(ns >> precision_bits);
    return (std::size_t{dropped} << (precision_bits - 1)) + (ns >> dropped);
  }
  static double middle_of(std::size_t bucket);

  std::vector<std::uint64_t> buckets_;
  std::uint64_t count_ = 0;
  std::uint64_t min_ns_ = UINT64_MAX;
  std::uint64_t max_seen_ns_ = 0;
  double origin_ns_ = 0;
  double sum_ = 0;
  double sum_of_squares_ = 0;
};

}  // namespace rdma_probe::bench
