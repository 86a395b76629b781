#include "agent/suspension_watch.hpp"

#include <sys/signalfd.h>

#include <csignal>

#include "protocol/frame.hpp"

namespace rdma_probe::agent {

SuspensionWatch::SuspensionWatch() {
  sigset_t watched;
  sigemptyset(&watched);
  sigaddset(&watched, SIGTSTP);
  sigaddset(&watched, SIGCONT);
  sigprocmask(SIG_BLOCK, &watched, nullptr);
  signals_.reset(signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK));
}

std::string SuspensionWatch::take_frames() {
  // A frozen cgroup or a paused virtual machine gets no signal.
  constexpr Duration longest_normal_gap = 3s;
  const Clock::time_point now = Clock::now();
  std::string frames;
  if (now - std::exchange(awake_at_, now) > longest_normal_gap)
    protocol::append_frame(frames, protocol::FrameType::resumed, 0, "");
  for (signalfd_siginfo signal{}; read(signals_.get(), &signal, sizeof signal) > 0;) {
    const bool resumed = signal.ssi_signo == SIGCONT;
    protocol::append_frame(frames, resumed ? protocol::FrameType::resumed : protocol::FrameType::suspending, 0, "");
  }
  return frames;
}

}  // namespace rdma_probe::agent
