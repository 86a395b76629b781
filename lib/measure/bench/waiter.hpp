#pragma once

#include "bench/end.hpp"
#include "transport/verbs_link.hpp"

namespace rdma_probe::bench {

// What a timed loop does when a poll finds nothing: pass the time, and give up on a silent peer.
class Waiter {
 public:
  enum class Manner {
    spin,   // for latency
    nap,    // spin, but sleep through a small part of a slow link's long gaps, and let other NICs have the core
    yield,  // the peer's thread is on this core
    event,  // sleep until the NIC raises a completion event
  };

  Waiter(transport::VerbsLink& link, const End& end, Manner manner, Duration patience)
      : link_(link),
        end_(end),
        manner_(manner),
        patience_(patience),
        spin_mask_(manner == Manner::spin ? 4095 : (manner == Manner::nap ? 63 : 0)) {}

  void progress() { ++busy_polls_; }
  // True now and then, when it has looked at the clock.
  bool idle() {
    if ((++idle_polls_ & spin_mask_) != 0) return false;
    pass_time();
    return true;
  }

  // One poll of the link.
  bool step() {
    if (!link_.poll()) {
      idle();
      return false;
    }
    progress();
    return true;
  }

  // Whether the loop hardly ever had to wait for the NIC.
  bool never_waited() const { return busy_polls_ > 100 && idle_polls_ < busy_polls_ / 10; }
  bool took_turns() const { return took_turns_; }
  Duration slept() const { return slept_; }

 private:
  void pass_time();

  transport::VerbsLink& link_;
  const End& end_;
  Manner manner_;
  Duration patience_;
  std::uint64_t spin_mask_;
  std::uint64_t busy_polls_ = 0;
  std::uint64_t idle_polls_ = 0;
  std::uint64_t busy_polls_seen_ = UINT64_MAX;
  Clock::time_point quiet_since_;
  Duration slept_{};
  bool took_turns_ = false;
};

// The processor time that the calling thread has used.
Duration thread_cpu_time();

}  // namespace rdma_probe::bench
