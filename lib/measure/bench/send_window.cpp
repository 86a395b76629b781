#include "bench/send_window.hpp"

#include <cmath>

namespace rdma_probe::bench {

SendWindow SendWindow::against_traffic(std::uint64_t least, std::uint64_t most, Clock::time_point start) {
  SendWindow window(least, most, 10ms, start);
  window.against_traffic_ = true;
  return window;
}

// An epoch is long here, because such acknowledgements come in bursts.
void SendWindow::follow_mean_rate(std::uint64_t count, Clock::time_point now) {
  constexpr Duration epoch = 200ms;
  const Duration elapsed = now - epoch_start_;
  const bool is_first = epoch_first_ == 0;
  if (elapsed < epoch && !is_first) return;
  const double per_horizon =
      static_cast<double>(count) * to_seconds(horizon_) / to_seconds(std::max(elapsed, horizon_));
  size_ = std::min(least_ + static_cast<std::uint64_t>(per_horizon), most_);
  if (elapsed < epoch) return;
  epoch_first_ += count;
  epoch_start_ = now;
}

void SendWindow::observe(std::uint64_t completed, Clock::time_point now) {
  if (against_traffic_) return follow_mean_rate(completed - epoch_first_, now);
  const Duration elapsed = now - epoch_start_;
  if (!round_trip_known_) horizon_ += 2 * elapsed;
  round_trip_known_ = true;
  const std::uint64_t count = completed - epoch_first_;
  if (elapsed < horizon_) {
    size_ = std::clamp(std::max(count, last_epoch_count_), least_, most_);
    return;
  }
  const double per_horizon = static_cast<double>(count) * to_seconds(horizon_) / to_seconds(elapsed);
  // One stalled epoch must not collapse the window.
  last_epoch_count_ = std::max(static_cast<std::uint64_t>(std::ceil(per_horizon)), last_epoch_count_ * 3 / 4);
  size_ = std::clamp(last_epoch_count_, least_, most_);
  epoch_first_ = completed;
  epoch_start_ = now;
}

}  // namespace rdma_probe::bench
