#include "bench/send_window.hpp"

#include <cmath>

namespace rdma_probe::bench {

void SendWindow::observe(std::uint64_t completed, Clock::time_point now) {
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
