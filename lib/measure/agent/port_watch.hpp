#pragma once

#include <array>

#include "model/outcome.hpp"
#include "node/counters.hpp"

namespace rdma_probe::agent {

// A port's counters, from before a measurement to after it.
class PortWatch {
 public:
  // Some cards report their bytes only once a second. With `waits_for_refresh` it waits that out before and after, and
  // so sees all of this measurement's bytes and none of the last one's. Without, it gives no bytes for such a card.
  PortWatch(const Nic& nic, bool waits_for_refresh);

  Clock::time_point opened_at() const { return opened_at_; }
  // How long the kernel caches the counters.
  Duration lifespan() const { return before_.lifespan; }
  // Adds how far they moved, and how many bytes passed the port.
  void close(EndFacts& facts) const;

 private:
  std::array<std::uint64_t, 2> interface_bytes() const;

  const Nic& nic_;
  bool waits_for_refresh_;
  std::array<std::uint64_t, 2> interface_before_;
  node::CounterSnapshot before_;
  Clock::time_point opened_at_ = Clock::now();
};

}  // namespace rdma_probe::agent
