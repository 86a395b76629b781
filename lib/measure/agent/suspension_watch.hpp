#pragma once

#include <string>

#include "base/descriptor.hpp"

namespace rdma_probe::agent {

// Notices that this process is about to be stopped, or has been. Slurm suspends a job with SIGTSTP and, 2 s later,
// SIGSTOP, and resumes it with SIGCONT.
class SuspensionWatch {
 public:
  // Blocks the two signals that can be, so make it before any thread. A blocked SIGCONT is pending from the moment that
  // any thread runs again, whereas a handler might run only after a spoilt result had gone out.
  SuspensionWatch();

  // Readable when there is news.
  int descriptor() const { return signals_.get(); }
  // The frames that tell the coordinator what has happened since the last call. Call it every second.
  std::string take_frames();

 private:
  Descriptor signals_;
  Clock::time_point awake_at_ = Clock::now();
};

}  // namespace rdma_probe::agent
