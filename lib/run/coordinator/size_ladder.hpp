#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace rdma_probe::coordinator {

// Chooses how large a collective is. The same job may run at 20 Mbit/s or at 4 Tbit/s, so the size grows until the
// bandwidth decides the time, and not the latency. The last step is the one that is checked and reported.
class SizeLadder {
 public:
  SizeLadder(std::uint32_t ranks, std::uint64_t most_bytes, double span_s)
      : unit_bytes_(std::uint64_t{16} * ranks), most_bytes_(most_bytes), span_s_(span_s) {}

  // Each rank's share of it is aligned, as in nccl-tests.
  std::uint64_t size_bytes() const { return std::max<std::uint64_t>(wanted_bytes_ / unit_bytes_, 1) * unit_bytes_; }
  std::uint32_t iterations() const { return iterations_; }
  bool is_last() const { return is_last_; }
  // Of the whole step.
  double expected_s() const { return expected_s_ * (iterations_ + 1); }

  // Takes the time of one iteration. False if that was the result.
  bool climb(double time_s) {
    constexpr double stride = 16;
    if (wanted_bytes_ == 0) {
      latency_s_ = expected_s_ = time_s;
      wanted_bytes_ = std::min(std::max<std::uint64_t>(256 << 10, std::bit_ceil(4 * unit_bytes_)), most_bytes_);
      return true;
    }
    const double enough_s = std::clamp(8 * latency_s_, 0.03, 1.0);
    if (is_last_ && (time_s >= enough_s / 3 || wanted_bytes_ == most_bytes_)) return false;
    const double transfer_s = std::max(time_s - latency_s_, time_s / stride);
    const auto factor = std::min(
        std::bit_floor(static_cast<std::uint64_t>(std::clamp(enough_s / transfer_s, is_last_ ? 2.0 : 1.0, stride))),
        most_bytes_ / wanted_bytes_);
    wanted_bytes_ *= factor;
    expected_s_ = std::max(time_s, latency_s_ + transfer_s * static_cast<double>(factor));
    is_last_ = wanted_bytes_ == most_bytes_ || static_cast<double>(factor) < stride;
    iterations_ = is_last_ ? static_cast<std::uint32_t>(std::clamp(span_s_ / expected_s_, 2.0, 1e6)) : 1;
    return true;
  }

 private:
  std::uint64_t unit_bytes_;
  std::uint64_t most_bytes_;  // a power of two
  double span_s_;
  std::uint64_t wanted_bytes_ = 0;  // at first the least, which shows the latency
  std::uint32_t iterations_ = 1;
  bool is_last_ = false;
  double latency_s_ = 0;
  double expected_s_ = 0;
};

}  // namespace rdma_probe::coordinator
