#include "agent/link_watch.hpp"

#include <utility>

namespace rdma_probe::agent {

LinkWatch::LinkWatch(const Inventory& node, bool with_counters, std::function<void(const PortNews&)> tell)
    : ports_(node.nics.size()), with_counters_(with_counters), tell_(std::move(tell)) {
  for (std::size_t index = 0; index < ports_.size(); ++index) {
    const InventoryNic& entry = node.nics[index];
    ports_[index].nic = &entry.nic;
    ports_[index].state = {entry.nic.active(), entry.link_down_count};
  }
}

void LinkWatch::look(Duration unless_within) {
  // Some cards take milliseconds to give their counters.
  constexpr Duration counter_interval = 450ms;
  const std::unique_lock lock(mutex_, std::try_to_lock);
  const Clock::time_point now = Clock::now();
  if (!lock || now - looked_at_ < unless_within) return;
  const bool counts = with_counters_ && now - counted_at_ >= counter_interval;
  for (std::uint32_t nic = 0; nic < ports_.size(); ++nic) {
    if (!ports_[nic].in_use) continue;
    look_at_link(nic, now - looked_at_);
    if (counts || (with_counters_ && !ports_[nic].counters)) look_at_counters(nic, now - counted_at_);
  }
  looked_at_ = now;
  if (counts) counted_at_ = now;
}

// The count shows a flap that fits between two looks. It falls when an administrator resets it.
void LinkWatch::look_at_link(std::uint32_t nic, Duration span) {
  const node::LinkState state = node::read_link_state(*ports_[nic].nic);
  const node::LinkState before = std::exchange(ports_[nic].state, state);
  const bool counted = before.down_count && state.down_count > before.down_count;
  const bool went_down = before.up && (counted || !state.up);
  if (went_down || state.up != before.up) tell_({nic, to_seconds(span), went_down, !state.up});
}

void LinkWatch::look_at_counters(std::uint32_t nic, Duration span) {
  WatchedPort& port = ports_[nic];
  node::CounterSnapshot now = node::read_counters(*port.nic);
  node::CounterValues moved = port.counters ? node::counter_deltas(*port.counters, now) : node::CounterValues{};
  port.counters = std::move(now);
  std::erase_if(moved,
                [](const auto& each) { return !node::tells_of_trouble(node::counter_meaning(each.first).kind); });
  if (!moved.empty()) tell_({nic, to_seconds(span), false, !port.state.up, std::move(moved)});
}

}  // namespace rdma_probe::agent
