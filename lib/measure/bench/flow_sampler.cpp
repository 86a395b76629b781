#include "bench/flow_sampler.hpp"

#include <utility>

namespace rdma_probe::bench {

void FlowSampler::begin(std::uint64_t bytes, Clock::time_point now) {
  if (now >= window_end_) throw WindowEnded();
  bytes_ = bytes_at_sample_start_ = bytes;
  seen_at_ = now;
  sample_end_ = now + from_seconds(sample_s);
  next_stop_ = std::min(sample_end_, window_end_);
  samples_.start_s = to_seconds(now - origin_);
  running_ = true;
  filling_ = bytes == 0;
  estimator_.emplace(Pace{}, 1, bytes, now);
}

void FlowSampler::catch_up(std::uint64_t bytes, Clock::time_point now) {
  constexpr std::size_t samples_per_delivery = 10;
  constexpr Duration machine_stopped = 250ms;
  if (!running_) return;
  const Duration sample = from_seconds(sample_s);
  const Duration gap = now - seen_at_;
  // While the thread was away its queue may have run dry. If nothing completed meanwhile it did not, and the link was
  // silent, unless the whole machine stood still.
  const bool away = gap > machine_stopped || (gap > longest_gap && bytes > bytes_);
  const auto is_past_window = [&] { return sample_end_ - sample / 2 > window_end_; };
  Clock::time_point from = seen_at_;
  for (; sample_end_ <= now && !is_past_window(); sample_end_ += sample) {
    const double part = to_seconds(sample_end_ - seen_at_) / to_seconds(gap);
    const std::uint64_t count = bytes_ + static_cast<std::uint64_t>(part * static_cast<double>(bytes - bytes_));
    const std::uint64_t moved = count - std::exchange(bytes_at_sample_start_, count);
    if (away) away_ += sample_end_ - std::exchange(from, sample_end_);
    const bool observed = std::exchange(away_, {}) <= sample / 2 && !filling_;
    samples_.bytes.push_back(observed ? std::optional(moved) : std::nullopt);
    if (std::exchange(filling_, false)) {
      estimator_.emplace(Pace{}, 1, count, sample_end_);
    } else {
      estimator_->observe(count, sample_end_);
    }
    if (samples_.bytes.size() == samples_per_delivery) flush();
  }
  if (away) away_ += now - from;
  if (now >= window_end_ && is_past_window()) throw WindowEnded();
  next_stop_ = is_past_window() ? window_end_ : sample_end_;
}

void FlowSampler::flush() {
  if (samples_.bytes.empty()) return;
  deliver_(samples_);
  samples_.start_s += sample_s * static_cast<double>(samples_.bytes.size());
  samples_.bytes.clear();
}

}  // namespace rdma_probe::bench
