#pragma once

#include <algorithm>
#include <chrono>
#include <climits>

namespace rdma_probe {
inline namespace base {

using Clock = std::chrono::steady_clock;
using Duration = std::chrono::nanoseconds;
using namespace std::chrono_literals;

inline double to_seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }
inline Duration from_seconds(double seconds) {
  return std::chrono::round<Duration>(std::chrono::duration<double>(seconds));
}

class Deadline {
 public:
  explicit Deadline(Duration from_now) : when_(Clock::now() + from_now) {}

  Clock::time_point when() const { return when_; }
  bool expired() const { return Clock::now() >= when_; }
  Duration remaining() const { return std::max<Duration>(when_ - Clock::now(), Duration::zero()); }
  // Rounded up, so that poll() does not return just before the deadline.
  int remaining_ms() const {
    return static_cast<int>(std::min<long>(std::chrono::ceil<std::chrono::milliseconds>(remaining()).count(), INT_MAX));
  }
  // The earlier of this deadline and `limit` from now.
  Deadline within(Duration limit) const { return Deadline(std::min(remaining(), limit)); }

 private:
  Clock::time_point when_;
};

}  // namespace base
}  // namespace rdma_probe
