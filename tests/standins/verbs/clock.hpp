#pragma once

// A thread that drives the device has a monotonic clock of its own, as if it never lost its core and took no time to
// post. The clock jumps to each completion, and the thread sleeps now and then so that real time keeps up. That is how
// hundreds of 400 Gb/s links run on two cores and still read true.

#include <dlfcn.h>

#include <cstdint>

namespace verbs_standin {

using Nanoseconds = std::int64_t;
constexpr Nanoseconds millisecond = 1'000'000;

Nanoseconds real_time();
// Starts the thread's own clock, if that is not running.
Nanoseconds own_time();
void advance_own_time(Nanoseconds to);
// While the device has work in hand, real time does not count. Otherwise any pause that is not a short one does.
void set_device_busy(bool busy);
void return_to_real_time();

// The definition that this library's hides.
template <class Function>
Function* hidden(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace verbs_standin
