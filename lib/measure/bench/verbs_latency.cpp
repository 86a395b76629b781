#include <atomic>

#include "bench/latency_sampler.hpp"
#include "bench/tests.hpp"

namespace rdma_probe::bench {
namespace {

// Posts one message at a time, on each lane in turn.
class Pinger {
 public:
  Pinger(transport::VerbsLink& link, Waiter& waiter, const transport::Request& request, std::uint32_t signal_every)
      : link_(link),
        waiter_(waiter),
        chain_(link.connection(), request, 1),
        signal_every_(std::clamp(link.send_depth() / 2, 1U, signal_every)) {}

  void post() {
    transport::Lane& lane = link_.lanes()[next_lane_];
    while (lane.outstanding == link_.send_depth() || lane.allowance == 0) waiter_.step();
    link_.post(lane, chain_, 1, lane.unsignalled + 1 >= signal_every_);
    if (++next_lane_ == link_.lanes().size()) next_lane_ = 0;
    ++posted_;
  }

  std::uint64_t posted() const { return posted_; }

 private:
  transport::VerbsLink& link_;
  Waiter& waiter_;
  transport::RequestChain chain_;
  std::uint32_t signal_every_;
  std::size_t next_lane_ = 0;
  std::uint64_t posted_ = 0;
};

constexpr std::uint32_t ping_signal_every = 8;

void time_completions(const End& end, transport::VerbsLink& link, Waiter& waiter) {
  Pinger pinger(link, waiter, link.test_request(), 1);
  LatencySampler sampler(end);
  const auto send = [&] {
    pinger.post();
    link.replenish();
  };
  sampler.run(send, [&] {
    while (link.completed() < pinger.posted()) waiter.step();
  });
  sampler.report(end.outcome, 1);
}

void ping_pong_by_completion(const End& end, transport::VerbsLink& link, Waiter& waiter) {
  transport::Request request = link.test_request();
  if (request.opcode == IBV_WR_RDMA_WRITE) request.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
  Pinger pinger(link, waiter, request, ping_signal_every);
  std::uint64_t expected = 0;
  const auto send = [&] {
    pinger.post();
    link.replenish();
  };
  play_ping_pong(end, send, [&] {
    for (++expected; link.received() < expected;) waiter.step();
  });
}

// Only the last byte is read, so no payload has to be ordered behind it. The provider's own barrier, before it rings
// the doorbell, makes the outgoing byte visible to the NIC.
void ping_pong_by_last_byte(const End& end, transport::VerbsLink& link, Waiter& waiter) {
  auto* last = reinterpret_cast<std::uint8_t*>(end.region.memory().host_bytes()) + end.spec.size_bytes - 1;
  const std::atomic_ref outgoing(last[transport::Region::source_offset]);
  const std::atomic_ref incoming(last[end.region.target_offset()]);
  incoming = 0;
  end.rendezvous.barrier();
  Pinger pinger(link, waiter, link.test_request(), ping_signal_every);
  std::uint8_t sent = 0;
  std::uint8_t expected = 0;
  const auto send = [&] {
    outgoing.store(++sent, std::memory_order_release);
    pinger.post();
    link.poll();
  };
  play_ping_pong(end, send, [&] {
    for (++expected; incoming.load(std::memory_order_acquire) != expected;) {
      if (waiter.idle()) link.poll();
    }
    waiter.progress();
  });
}

// Watching the last byte needs memory that the CPU may read at both ends, and a message that lands in order, which
// with relaxed ordering only a single packet does. iWARP has no immediate data to use instead.
bool can_watch_last_byte(const End& end, const transport::VerbsLink& link) {
  const transport::Connection& connection = link.connection();
  if (!connection.own.host_memory || !connection.peer.host_memory || !link.delivers_in_order()) return false;
  if (end.spec.nic.kind == NicKind::iwarp) return true;
  return end.settings.link.completion == transport::Completion::poll &&
         end.spec.size_bytes <=
             static_cast<std::uint64_t>(std::min(connection.own.mtu_bytes, connection.peer.mtu_bytes));
}

}  // namespace

void measure_verbs_latency(const End& end, transport::VerbsLink& link, Waiter& waiter) {
  if (!end.settings.is_ping_pong(end.spec.test)) {
    if (end.is_client()) {
      time_completions(end, link, waiter);
    } else {
      receive_verbs(link, waiter);
    }
  } else if (end.spec.test == Test::write_lat && can_watch_last_byte(end, link)) {
    ping_pong_by_last_byte(end, link, waiter);
  } else {
    ping_pong_by_completion(end, link, waiter);
  }
}

}  // namespace rdma_probe::bench
