#pragma once

#include "bench/end.hpp"
#include "transport/tcp_link.hpp"

namespace rdma_probe::bench {

// Gives up on streams that have stopped moving.
class Watchdog {
 public:
  Watchdog(const End& end, const transport::TcpLink& link)
      : end_(end), link_(link), patience_(end.spec.patience * (end.drives() ? 1 : 3)) {}

  void check(std::uint64_t progress, Clock::time_point now) {
    if (std::exchange(progress_, progress) != progress) moved_at_ = now;
    if (end_.hooks.sampler != nullptr) end_.hooks.sampler->pass_time(now);
    end_.rendezvous.throw_if_peer_ended();
    if (silence(now) > patience_) link_.throw_stalled(patience_);
  }
  Duration silence(Clock::time_point now) const { return now - moved_at_; }

 private:
  const End& end_;
  const transport::TcpLink& link_;
  Duration patience_;
  std::uint64_t progress_ = UINT64_MAX;
  Clock::time_point moved_at_;
};

inline std::span<std::byte> message_area(const End& end, std::size_t offset) {
  return {end.region.memory().host_bytes() + offset, end.spec.size_bytes};
}

}  // namespace rdma_probe::bench
