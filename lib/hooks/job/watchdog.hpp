#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/deadline.hpp"

namespace rdma_probe::job {

// The last resort against a call that ignores its own deadline, such as a read from a hung file system: logs, and
// ends the process.
class Watchdog {
 public:
  Watchdog(Duration limit, int exit_status);
  ~Watchdog();

  // Starts again from now.
  void rearm(Duration limit, int exit_status);

 private:
  void watch();

  std::mutex mutex_;
  std::condition_variable changed_;
  Deadline deadline_;
  int exit_status_;
  bool dismissed_ = false;
  std::thread thread_;
};

}  // namespace rdma_probe::job
