#include "clock.hpp"

#include <algorithm>
#include <chrono>
#include <ctime>
#include <thread>

namespace verbs_standin {
namespace {

constexpr Nanoseconds second = 1000 * millisecond;
constexpr Nanoseconds short_pause = 50'000;

struct ThreadClock {
  bool own = false;
  bool device_busy = false;
  Nanoseconds now = 0;
  Nanoseconds real_seen = 0;
  Nanoseconds owed = 0;  // how far the jumps have run ahead of real time
};
thread_local ThreadClock thread_clock;

int real_clock(clockid_t which, timespec* time) {
  static const auto real = hidden<decltype(clock_gettime)>("clock_gettime");
  return real(which, time);
}

void sleep_off(Nanoseconds span) { std::this_thread::sleep_for(std::chrono::nanoseconds(span)); }

}  // namespace

Nanoseconds real_time() {
  timespec time{};
  real_clock(CLOCK_MONOTONIC, &time);
  return time.tv_sec * second + time.tv_nsec;
}

Nanoseconds own_time() {
  ThreadClock& clock = thread_clock;
  const Nanoseconds real = real_time();
  if (!clock.own) clock = {.own = true, .now = real, .real_seen = real};
  const Nanoseconds pause = real - clock.real_seen;
  clock.real_seen = real;
  if (!clock.device_busy && pause > short_pause) return clock.now += pause;
  clock.owed = std::max<Nanoseconds>(clock.owed - pause, 0);
  return ++clock.now;
}

void advance_own_time(Nanoseconds to) {
  ThreadClock& clock = thread_clock;
  if (to <= clock.now) return;
  clock.owed += to - clock.now;
  clock.now = to;
  if (clock.owed < millisecond) return;
  sleep_off(clock.owed);
  clock.owed = 0;
  clock.real_seen = real_time();
}

void set_device_busy(bool busy) {
  if (thread_clock.own && busy != thread_clock.device_busy) own_time();
  thread_clock.device_busy = busy;
}

void return_to_real_time() {
  if (thread_clock.own) sleep_off(thread_clock.now - real_time());
  thread_clock = {};
}

}  // namespace verbs_standin

int clock_gettime(clockid_t which, timespec* time) noexcept {
  using namespace verbs_standin;
  if (which != CLOCK_MONOTONIC || !thread_clock.own) return real_clock(which, time);
  const Nanoseconds now = own_time();
  *time = {now / second, now % second};
  return 0;
}
