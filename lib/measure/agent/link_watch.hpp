#pragma once

#include <atomic>
#include <functional>
#include <mutex>

#include "model/inventory.hpp"
#include "model/samples.hpp"
#include "node/counters.hpp"
#include "node/link_state.hpp"

namespace rdma_probe::agent {

// Tells of the ports in use that lose their link, whether they are being measured at that moment or not. In a soak it
// also tells of their error and congestion counters.
class LinkWatch {
 public:
  LinkWatch(const Inventory& node, bool with_counters, std::function<void(const PortNews&)> tell);

  void include(std::uint32_t nic) { ports_.at(nic).in_use = true; }
  // From any thread. It never waits for another, which may be stuck in a driver.
  void look(Duration unless_within = {});

 private:
  struct WatchedPort {
    const Nic* nic = nullptr;
    std::atomic<bool> in_use = false;
    node::LinkState state;
    std::optional<node::CounterSnapshot> counters;
  };

  void look_at_link(std::uint32_t nic, Duration span);
  void look_at_counters(std::uint32_t nic, Duration span);

  std::vector<WatchedPort> ports_;
  bool with_counters_;
  std::function<void(const PortNews&)> tell_;
  std::mutex mutex_;
  Clock::time_point looked_at_ = Clock::now();
  Clock::time_point counted_at_ = looked_at_;
};

}  // namespace rdma_probe::agent
