#include "bench/waiter.hpp"

#include <ctime>
#include <thread>

namespace rdma_probe::bench {

void Waiter::pass_time() {
  const Clock::time_point now = Clock::now();
  if (std::exchange(busy_polls_seen_, busy_polls_) != busy_polls_) quiet_since_ = now;
  const Duration silence = now - quiet_since_;
  if (end_.hooks.sampler != nullptr) end_.hooks.sampler->pass_time(now);
  end_.rendezvous.throw_if_peer_ended();
  if (silence > patience_) link_.throw_stalled(patience_);
  if (manner_ == Manner::event) {
    link_.sleep_until_completion(Deadline(10ms));
  } else if (manner_ == Manner::nap && silence > 500us) {
    std::this_thread::sleep_for(std::min<Duration>(silence / 8, 1ms));
  } else if (manner_ == Manner::yield || end_.takes_turns()) {
    took_turns_ = true;
    spin_mask_ &= 3;  // the other NICs' queues are draining
    std::this_thread::yield();
  } else {
    return;
  }
  slept_ += Clock::now() - now;
}

Duration thread_cpu_time() {
  timespec used{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return std::chrono::seconds(used.tv_sec) + Duration(used.tv_nsec);
}

}  // namespace rdma_probe::bench
