#pragma once

#include <exception>
#include <functional>

#include "bench/rate_estimator.hpp"
#include "model/samples.hpp"

namespace rdma_probe::bench {

// Thrown out of a timed loop at the end of a soak's window, whether traffic flows or not.
class WindowEnded : public std::exception {};

// Cuts the rising count of a flow's bytes into samples, and hands them on each second.
class FlowSampler {
 public:
  // Samples are timed from `origin`.
  FlowSampler(std::function<void(const Samples&)> deliver, Clock::time_point origin,
              Clock::time_point window_end = Clock::time_point::max())
      : deliver_(std::move(deliver)), origin_(origin), window_end_(window_end) {}

  void begin(std::uint64_t bytes, Clock::time_point now);
  // The count may rise by this much at once.
  void expect_steps_of(std::uint64_t bytes) { samples_.step_bytes = std::max(samples_.step_bytes, bytes); }

  // One of these must be called every few milliseconds. They cost two comparisons within a sample.
  void observe(std::uint64_t bytes, Clock::time_point now) {
    if (now >= next_stop_ || now - seen_at_ > longest_gap) [[unlikely]] {
      catch_up(bytes, now);
    }
    bytes_ = bytes;
    seen_at_ = now;
  }
  void pass_time(Clock::time_point now) { observe(bytes_, now); }

  // What follows is no part of the measurement.
  void stop() { running_ = false; }
  // Hands on the samples that are complete.
  void flush();
  // In bytes, over those samples.
  Rate rate() const { return estimator_ ? estimator_->rate() : Rate{}; }

 private:
  static constexpr Duration longest_gap = 30ms;

  void catch_up(std::uint64_t bytes, Clock::time_point now);

  std::function<void(const Samples&)> deliver_;
  Clock::time_point origin_;
  Clock::time_point window_end_;
  Clock::time_point sample_end_;
  Clock::time_point next_stop_ = Clock::time_point::max();
  Clock::time_point seen_at_;
  std::uint64_t bytes_ = 0;
  std::uint64_t bytes_at_sample_start_ = 0;
  Duration away_{};  // of this sample
  bool running_ = false;
  bool filling_ = false;  // the first sample of a new flow lacks what is in flight, so it is left out
  Samples samples_;
  std::optional<RateEstimator> estimator_;  // once it has begun
};

}  // namespace rdma_probe::bench
