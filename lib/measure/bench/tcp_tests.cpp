#include <thread>

#include "bench/latency_sampler.hpp"
#include "bench/pattern.hpp"
#include "bench/tcp_watchdog.hpp"
#include "bench/tests.hpp"
#include "bench/verification.hpp"

namespace rdma_probe::bench {
namespace {

// Whole messages, one at a time, for latency and verification.
class Messenger {
 public:
  Messenger(const End& end, transport::TcpLink& link, bool spins) : link_(link), watchdog_(end, link), spins_(spins) {}

  void send(std::size_t stream, std::span<const std::byte> bytes) {
    while (!(bytes = bytes.subspan(link_.send(stream, bytes))).empty()) pause(POLLOUT);
  }
  void receive(std::size_t stream, std::span<std::byte> bytes) {
    while (!(bytes = bytes.subspan(link_.receive(stream, bytes))).empty()) pause(POLLIN);
  }

 private:
  void pause(short events) {
    const Clock::time_point now = Clock::now();
    watchdog_.check(link_.sent_bytes() + link_.received_bytes(), now);
    // Beside a longer wait, the time to wake up does not show.
    if (!spins_ || now < sleeps_until_ || watchdog_.silence(now) >= 2ms) return void(link_.wait(events, 5ms));
    std::this_thread::yield();
    // A process that computes keeps a yielded core for its whole time slice, which would count as latency. A thread
    // that sleeps gets the core back as soon as it is woken.
    constexpr Duration shortest_time_slice = 500us;
    const Duration away = Clock::now() - now;
    if (away > shortest_time_slice) sleeps_until_ = now + 10 * away;
  }

  transport::TcpLink& link_;
  Watchdog watchdog_;
  bool spins_;
  Clock::time_point sleeps_until_;
};

class TcpBatch {
 public:
  TcpBatch(const End& end, transport::TcpLink& link)
      : messenger_(end, link, false), streams_(link.streams()), bytes_(end.spec.size_bytes) {}

  std::uint32_t size() const { return verify_slots(bytes_.size()); }
  std::uint64_t ordinal = 0;

  void prepare(std::uint64_t /*first*/) {}
  void inspect(std::uint64_t /*first*/) {}

  void transfer(std::uint64_t first) {
    for (std::uint32_t slot = 0; slot < size(); ++slot) {
      fill_pattern(bytes_, first + slot);
      messenger_.send((ordinal + slot) % streams_, bytes_);
    }
  }

  void collect(std::uint64_t first) {
    for (std::uint32_t slot = 0; slot < size(); ++slot) {
      messenger_.receive((ordinal + slot) % streams_, bytes_);
      check_pattern(bytes_, first + slot, ordinal + slot);
    }
  }

 private:
  Messenger messenger_;
  std::size_t streams_;
  std::vector<std::byte> bytes_;
};

void measure_tcp_latency(const End& end, transport::TcpLink& link) {
  const bool spins = end.settings.link.completion == transport::Completion::poll && !end.hooks.window_start;
  Messenger messenger(end, link, spins);
  std::size_t sent = 0;
  std::size_t received = 0;
  play_ping_pong(
      end, [&] { messenger.send(sent++ % link.streams(), message_area(end, transport::Region::source_offset)); },
      [&] { messenger.receive(received++ % link.streams(), message_area(end, end.region.target_offset())); });
}

}  // namespace

void run_tcp_end(const End& end) {
  transport::TcpLink link(end.spec, end.rendezvous);
  const TrafficCount count(end, [&] { return link.transmitted_bytes(); });
  if (end.verify) {
    TcpBatch batch(end, link);
    verify_each_way(end, batch);
  }
  end.wait_for_start();
  if (end.spec.reach_only) {
    end.report_leaf(link.peer_ip());
    if (!end.is_client()) end.rendezvous.wait_until_peer_ends();
  } else if (is_latency(end.spec.test)) {
    measure_tcp_latency(end, link);
  } else {
    measure_tcp_bandwidth(end, link);
  }
}

}  // namespace rdma_probe::bench
