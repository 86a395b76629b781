#include "job/watchdog.hpp"

#include <unistd.h>

#include "job/log.hpp"

namespace rdma_probe::job {

Watchdog::Watchdog(Duration limit, int exit_status)
    : deadline_(limit), exit_status_(exit_status), thread_([this] { watch(); }) {}

Watchdog::~Watchdog() {
  {
    const std::lock_guard lock(mutex_);
    dismissed_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void Watchdog::rearm(Duration limit, int exit_status) {
  const std::lock_guard lock(mutex_);
  deadline_ = Deadline(limit);
  exit_status_ = exit_status;
  changed_.notify_one();
}

void Watchdog::watch() {
  std::unique_lock lock(mutex_);
  while (!dismissed_ && !deadline_.expired()) changed_.wait_until(lock, deadline_.when());
  if (dismissed_) return;
  log_error("gave up at the program's own deadline; look for a hung file system or device");
  _exit(exit_status_);
}

}  // namespace rdma_probe::job
