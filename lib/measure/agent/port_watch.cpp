#include "agent/port_watch.hpp"

#include <thread>

#include "base/text.hpp"

namespace rdma_probe::agent {

PortWatch::PortWatch(const Nic& nic, bool waits_for_refresh)
    : nic_(nic),
      waits_for_refresh_(waits_for_refresh),
      interface_before_(interface_bytes()),
      before_(node::read_counters(nic)) {
  if (!waits_for_refresh_ || before_.byte_refresh == Duration::zero()) return;
  std::this_thread::sleep_for(before_.byte_refresh);
  interface_before_ = interface_bytes();
  before_ = node::read_counters(nic);
  opened_at_ = Clock::now();
}

// An RDMA device on Ethernet shares its port with IP traffic, which only the interface counts.
std::array<std::uint64_t, 2> PortWatch::interface_bytes() const {
  if (!nic_.is_rdma_on_ethernet()) return {};
  const auto count = [&](const char* name) {
    const auto text = read_attribute(Path("/sys/class/net") / nic_.netdev / "statistics" / name);
    return parse_number<std::uint64_t>(text.value_or("")).value_or(0);
  };
  return {count("tx_bytes"), count("rx_bytes")};
}

void PortWatch::close(EndFacts& facts) const {
  if (waits_for_refresh_) std::this_thread::sleep_for(before_.byte_refresh);
  node::CounterValues moved = node::counter_deltas(before_, node::read_counters(nic_));
  const std::array<std::uint64_t, 2> interface = interface_bytes();
  const Duration watched = Clock::now() - opened_at_;
  if (waits_for_refresh_ || before_.byte_refresh == Duration::zero()) {
    facts.traffic.watched_s = to_seconds(watched);
    facts.traffic.port_bytes = std::max({node::bytes_sent(moved).value_or(0), node::bytes_received(moved).value_or(0),
                                         node::counter_movement("tx_bytes", interface_before_[0], interface[0]),
                                         node::counter_movement("rx_bytes", interface_before_[1], interface[1])});
  }
  facts.counters.merge(moved);
}

}  // namespace rdma_probe::agent
