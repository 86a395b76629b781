#pragma once

#include <cstdint>

#include "base/deadline.hpp"

namespace rdma_probe::bench {

// How many messages to keep in flight: as many as the link has lately completed within a short horizon. That fills a
// fast link's queue in microseconds, and never queues seconds of traffic on a slow one. It counts and does not
// extrapolate, so a burst at the start cannot inflate it.
class SendWindow {
 public:
  SendWindow(std::uint64_t least, std::uint64_t most, Duration queue_time, Clock::time_point start)
      : least_(std::min(least, most)), most_(most), size_(least_), horizon_(queue_time), epoch_start_(start) {}

  // For a link that carries as much the other way. Acknowledgements then wait behind that traffic, so of two flows the
  // one with the smaller window leaves its link idle. This window is `least` plus a short time's worth, which draws
  // both to the same size.
  static SendWindow against_traffic(std::uint64_t least, std::uint64_t most, Clock::time_point start);

  void observe(std::uint64_t completed, Clock::time_point now);

  std::uint64_t size() const { return size_; }
  // The queue time plus two round trips.
  Duration horizon() const { return horizon_; }

 private:
  void follow_mean_rate(std::uint64_t count, Clock::time_point now);

  std::uint64_t least_;
  std::uint64_t most_;
  std::uint64_t size_;
  Duration horizon_;
  Clock::time_point epoch_start_;
  std::uint64_t epoch_first_ = 0;
  std::uint64_t last_epoch_count_ = 0;
  bool round_trip_known_ = false;
  bool against_traffic_ = false;
};

}  // namespace rdma_probe::bench
