// The receiver times the streams, since it sees each packet as it comes, while acknowledgements come late and in
// bursts. The sender keeps little more in flight than the link carries, so that no queue overflows. After a loss the
// receiver would get nothing until the gap is filled, and then everything at once.

#include <thread>

#include "bench/send_window.hpp"
#include "bench/tcp_watchdog.hpp"
#include "bench/tests.hpp"

namespace rdma_probe::bench {
namespace {

constexpr Duration tcp_queue_time = 25ms;
constexpr Duration longest_tick = 8ms;
constexpr std::uint64_t largest_packet_bytes = 64 << 10;  // that the kernel builds, for the NIC to cut up

Pace tcp_pace(const BenchSettings& settings) {
  return (settings.quick ? Pace{3ms, 6, quick_goal, 400ms} : Pace{5ms, 16, settings.goal(), 600ms})
      .asking(settings.limit_gbps * 1e9 / 8)
      .fixed_at(settings.duration_s);
}

std::optional<SendWindow> make_tcp_window(const End& end, const transport::TcpLink& link, Clock::time_point now) {
  // A receiver acknowledges every second packet, and the link must not run empty meanwhile.
  const std::uint64_t least_bytes = std::max<std::uint64_t>(2 * link.streams(), 6) * link.state_of(0).segment_bytes;
  if (const auto messages = end.hooks.messages_in_flight) {
    const std::uint64_t bytes = std::max(least_bytes, *messages * end.spec.size_bytes);
    return SendWindow(bytes, bytes, tcp_queue_time, now);
  }
  // Left to itself on a slow link, TCP queues so much that acknowledgements come in bursts, which look like stalls.
  if (end.hooks.window_start)
    return SendWindow::against_traffic(std::max(least_bytes, 2 * largest_packet_bytes), UINT64_MAX, now);
  if (end.both_ways()) return std::nullopt;
  return SendWindow(least_bytes, UINT64_MAX, tcp_queue_time, now);
}

// Keeps the streams full if this end drives, and empties them if the other does.
class StreamPump {
 public:
  StreamPump(const End& end, transport::TcpLink& link)
      : link_(link),
        watchdog_(end, link),
        sampler_(end.hooks.sampler),
        message_(message_area(end, transport::Region::source_offset)),
        sends_(end.drives()),
        receives_(!end.is_client() || end.both_ways()),
        segment_bytes_(std::max(link.state_of(0).segment_bytes, 1U)),
        budget_bytes_(link.streams()),
        in_flight_bytes_(link.streams()),
        verified_bytes_(link.sent_bytes()) {
    // Small messages must queue up to fill packets.
    if (!end.settings.iterations && message_.size() >= segment_bytes_) window_ = make_tcp_window(end, link, now_);
  }

  void set_budget(std::uint64_t bytes_per_stream) { budget_bytes_.assign(budget_bytes_.size(), bytes_per_stream); }
  std::uint64_t delivered_bytes() const { return delivered_bytes_; }
  Clock::time_point now() const { return now_; }
  bool budget_finished() const { return !has_budget() && delivered_bytes_ + verified_bytes_ == link_.sent_bytes(); }

  template <class Condition>
  void run_until(Condition condition) {
    do {
      turn();
    } while (!condition());
  }

  // Asks only just after something has arrived.
  template <class Condition>
  void receive_until(Condition condition) {
    std::uint64_t seen = link_.received_bytes();
    run_until([&] { return std::exchange(seen, link_.received_bytes()) != link_.received_bytes() && condition(); });
  }

 private:
  bool has_budget() const { return *std::max_element(budget_bytes_.begin(), budget_bytes_.end()) > 0; }

  // In whole packets.
  std::uint64_t room_bytes(std::size_t stream) const {
    if (!window_) return budget_bytes_[stream];
    const std::uint64_t most = window_->size() / link_.streams();
    const std::uint64_t room = (most - std::min(most, in_flight_bytes_[stream])) / segment_bytes_ * segment_bytes_;
    return std::min(room, budget_bytes_[stream]);
  }

  // Nothing wakes a sender for an acknowledgement, so it looks more often than its window can drain.
  Duration tick() const {
    if (!sends_) return 20ms;
    if (!has_budget()) return 20us;
    return window_ ? std::clamp<Duration>((now_ - began_) / 2, 200us, std::min(longest_tick, window_->horizon() / 3))
                   : longest_tick;
  }

  void turn() {
    for (std::size_t stream = 0; stream < link_.streams(); ++stream)
      link_.watch(stream, static_cast<short>((room_bytes(stream) > 0 ? POLLOUT : 0) | (receives_ ? POLLIN : 0)));
    link_.wait(tick());
    for (std::size_t stream = 0; stream < link_.streams(); ++stream) {
      if (link_.ready(stream, POLLIN)) link_.discard(stream);
    }
    now_ = Clock::now();
    if (sends_) {
      count_delivered();
      for (std::size_t stream = 0; stream < link_.streams(); ++stream) fill(stream);
    }
    watchdog_.check(delivered_bytes_ + link_.received_bytes(), now_);
  }

  void count_delivered() {
    std::uint64_t pending = verified_bytes_;
    for (std::size_t stream = 0; stream < link_.streams(); ++stream) {
      in_flight_bytes_[stream] = link_.undelivered_bytes(stream);
      pending += in_flight_bytes_[stream];
    }
    const std::uint64_t delivered = link_.sent_bytes() - std::min(pending, link_.sent_bytes());
    if (delivered <= delivered_bytes_) return;
    delivered_bytes_ = delivered;
    if (window_) window_->observe(delivered, now_);
    if (sampler_ != nullptr) sampler_->observe(delivered, now_);
  }

  void fill(std::size_t stream) {
    constexpr int sends_per_turn = 16;
    for (int sends = 0; sends < sends_per_turn && room_bytes(stream) > 0; ++sends) {
      const auto piece = message_.first(std::min<std::uint64_t>(message_.size(), room_bytes(stream)));
      const std::size_t sent = link_.send(stream, piece);
      budget_bytes_[stream] -= sent;
      in_flight_bytes_[stream] += sent;
      if (sent < piece.size()) return;
    }
  }

  transport::TcpLink& link_;
  Watchdog watchdog_;
  FlowSampler* sampler_;
  std::span<const std::byte> message_;
  bool sends_;
  bool receives_;
  std::uint64_t segment_bytes_;
  std::vector<std::uint64_t> budget_bytes_;
  std::vector<std::uint64_t> in_flight_bytes_;
  std::uint64_t verified_bytes_;
  std::uint64_t delivered_bytes_ = 0;
  Clock::time_point now_ = Clock::now();
  Clock::time_point began_ = now_;
  std::optional<SendWindow> window_;
};

// Congestion control and the receive buffer need time to open up.
bool tcp_is_warm(const End& end, std::uint64_t bytes, Duration elapsed) {
  return end.settings.warm(bytes / end.spec.size_bytes, elapsed, elapsed >= (end.settings.quick ? 15ms : 80ms));
}

Rate time_arrivals(const End& end, const transport::TcpLink& link, StreamPump& pump) {
  const std::uint64_t verified_bytes = link.received_bytes();
  pump.receive_until([] { return true; });
  const Clock::time_point first = pump.now();
  const auto warm = [&] { return tcp_is_warm(end, link.received_bytes() - verified_bytes, pump.now() - first); };
  if (!warm()) pump.receive_until(warm);
  RateEstimator estimator(tcp_pace(end.settings), 1, link.received_bytes(), pump.now());
  pump.receive_until([&] { return estimator.observe(link.received_bytes(), pump.now()); });
  return estimator.rate();
}

// From the first byte on empty streams until the last is acknowledged.
Rate time_iterations(const End& end, StreamPump& pump, std::uint64_t iterations) {
  constexpr std::uint64_t looks = 16;
  const Clock::time_point began = pump.now();
  pump.set_budget(end.settings.skips_warmup() ? 0 : UINT64_MAX);
  pump.run_until([&] { return tcp_is_warm(end, pump.delivered_bytes(), pump.now() - began); });
  pump.set_budget(0);
  pump.run_until([&] { return pump.budget_finished(); });
  RateEstimator estimator({}, 1, pump.delivered_bytes(), pump.now());
  pump.set_budget(iterations * end.spec.size_bytes);
  while (!pump.budget_finished()) {
    const std::uint64_t next_look = pump.delivered_bytes() + iterations * end.spec.size_bytes * end.spec.lanes / looks;
    pump.run_until([&] { return pump.delivered_bytes() > next_look || pump.budget_finished(); });
    estimator.observe(pump.delivered_bytes(), pump.now());
  }
  return estimator.rate();
}

// Both ways, each end keeps sending until the other has timed it.
Rate time_what_is_sent(const End& end, const transport::TcpLink& link, StreamPump& pump) {
  if (const auto iterations = end.settings.iterations) {
    const Rate rate = time_iterations(end, pump, *iterations);
    if (!end.both_ways()) return rate;
    pump.set_budget(UINT64_MAX);
    end.rendezvous.send(rate);
    pump.run_until([&] { return end.rendezvous.has_message(); });
    end.rendezvous.receive<Rate>();
    return rate;
  }
  if (end.hooks.sampler != nullptr) {
    end.hooks.sampler->expect_steps_of(largest_packet_bytes);
    end.hooks.sampler->begin(0, Clock::now());
  }
  pump.set_budget(UINT64_MAX);
  if (end.both_ways()) end.rendezvous.send(time_arrivals(end, link, pump));
  pump.run_until([&] { return end.rendezvous.has_message(); });
  const auto rate = end.rendezvous.receive<Rate>();
  if (!(rate.elapsed_s > 0)) throw DecodeError();
  return rate;
}

void drive_streams(const End& end, transport::TcpLink& link, StreamPump& pump) {
  const Clock::time_point began = Clock::now();
  const Duration cpu_before = thread_cpu_time();
  const auto note_troubles = [&] {
    // TCP hides a lossy link well, and the interface's counters know nothing of it.
    const transport::Resends resends = link.resends();
    if (resends.packets > 0) end.facts().counters["retrans_pkts"] = resends.packets;
    if (resends.needless_packets > 0) end.facts().counters["needless_retrans_pkts"] = resends.needless_packets;
    if ((thread_cpu_time() - cpu_before) * 10 > (Clock::now() - began) * 9)
      end.report_cpu_limit("one core drives all the streams of an interface");
  };
  try {
    end.report_bandwidth(time_what_is_sent(end, link, pump), 1);
  } catch (const WindowEnded&) {
    note_troubles();
    throw;
  }
  note_troubles();
  for (std::size_t stream = 0; stream < link.streams(); ++stream)
    end.outcome.delay_us = std::max(end.outcome.delay_us, link.state_of(stream).least_round_trip_us);
  if (end.both_ways()) end.rendezvous.barrier();
  // What is queued along the path still arrives, and must not take the next measurement's share of the link.
  constexpr double longest_drain_s = 2;
  const double bytes_per_s = end.outcome.bandwidth_gbps.value_or(1) * 1e9 / 8;
  std::this_thread::sleep_for(from_seconds(std::min(static_cast<double>(link.close()) / bytes_per_s, longest_drain_s)));
}

}  // namespace

void measure_tcp_bandwidth(const End& end, transport::TcpLink& link) {
  StreamPump pump(end, link);
  if (end.drives()) return drive_streams(end, link, pump);
  if (!end.settings.iterations && !end.hooks.window_start) end.rendezvous.send(time_arrivals(end, link, pump));
  pump.run_until([] { return false; });
}

}  // namespace rdma_probe::bench
