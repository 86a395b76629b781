#pragma once

#include <sys/prctl.h>

#include <array>
#include <csignal>

#include "node_verdict.hpp"

namespace rdma_probe::plugin {

// Lets scancel and Ctrl-C end a task that is still a fork of slurmstepd, as they would end its command.
class Cancellable {
 public:
  Cancellable() {
    // proctrack/linuxproc passes no signal to a process named slurmstepd.
    prctl(PR_SET_NAME, "rdma-probe-gate");
    // From Slurm 24.11 the daemon's own handlers are still in place here.
    const struct sigaction by_default {};
    sigset_t ending;
    sigemptyset(&ending);
    for (std::size_t i = 0; i < ending_signals.size(); ++i) {
      sigaction(ending_signals[i], &by_default, &actions_[i]);
      sigaddset(&ending, ending_signals[i]);
    }
    sigprocmask(SIG_UNBLOCK, &ending, &mask_);
  }
  Cancellable(const Cancellable&) = delete;
  Cancellable& operator=(const Cancellable&) = delete;
  ~Cancellable() {
    sigprocmask(SIG_SETMASK, &mask_, nullptr);
    for (std::size_t i = 0; i < ending_signals.size(); ++i) sigaction(ending_signals[i], &actions_[i], nullptr);
  }

 private:
  std::array<struct sigaction, ending_signals.size()> actions_{};
  sigset_t mask_{};
};

}  // namespace rdma_probe::plugin
