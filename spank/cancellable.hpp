#pragma once

#include <sys/prctl.h>

#include <array>
#include <csignal>

#include "node_verdict.hpp"

namespace rdma_probe::plugin {

// While this lives, the signals that end a program go to `handler`, in this thread.
class EndingSignals {
 public:
  explicit EndingSignals(void (*handler)(int)) {
    struct sigaction ours {};
    ours.sa_handler = handler;
    sigset_t ending;
    sigemptyset(&ending);
    for (std::size_t i = 0; i < ending_signals.size(); ++i) {
      sigaction(ending_signals[i], &ours, &actions_[i]);
      sigaddset(&ending, ending_signals[i]);
    }
    sigprocmask(SIG_UNBLOCK, &ending, &mask_);
  }
  EndingSignals(const EndingSignals&) = delete;
  EndingSignals& operator=(const EndingSignals&) = delete;
  ~EndingSignals() {
    sigprocmask(SIG_SETMASK, &mask_, nullptr);
    for (std::size_t i = 0; i < ending_signals.size(); ++i) sigaction(ending_signals[i], &actions_[i], nullptr);
  }

 private:
  std::array<struct sigaction, ending_signals.size()> actions_{};
  sigset_t mask_{};
};

// Lets scancel and Ctrl-C end a task that is still a fork of slurmstepd, as they would end its command.
class Cancellable {
 public:
  // proctrack/linuxproc passes no signal to a process named slurmstepd.
  Cancellable() { prctl(PR_SET_NAME, "rdma-probe-gate"); }

 private:
  EndingSignals by_default_{SIG_DFL};  // from Slurm 24.11 the daemon's own handlers are still in place here
};

}  // namespace rdma_probe::plugin
