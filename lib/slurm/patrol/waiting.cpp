#include "patrol/waiting.hpp"

#include <poll.h>

#include <atomic>
#include <csignal>

#include "base/error.hpp"

namespace rdma_probe::patrol {
namespace {

std::atomic<bool> stop_signalled = false;

}  // namespace

void catch_stop_signals() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    // nohup's choice stands.
    if (std::signal(number, [](int) { stop_signalled = true; }) == SIG_IGN) std::signal(number, SIG_IGN);
  }
}

void stop_if_signalled() {
  if (stop_signalled.exchange(false)) throw Error("the patrol was stopped by a signal");
}

bool wait_until(const std::function<bool()>& holds, Duration limit) {
  const Deadline deadline(limit);
  for (Duration pause = 50ms; !holds(); pause = std::min<Duration>(pause * 3 / 2, 3s)) {
    stop_if_signalled();
    if (deadline.expired()) return false;
    poll(nullptr, 0, deadline.within(pause).remaining_ms());  // unlike a sleep, a signal ends it
  }
  return true;
}

}  // namespace rdma_probe::patrol
