#include <thread>

#include "bench/latency_sampler.hpp"
#include "bench/pattern.hpp"
#include "bench/rate_estimator.hpp"
#include "bench/tests.hpp"
#include "bench/verification.hpp"
#include "transport/tcp_link.hpp"

namespace rdma_probe::bench {
namespace {

// Longer than for verbs: acknowledgements come in bursts, and congestion control needs time.
constexpr RateEstimator::Pace tcp_pace{.slice = 10ms, .limit = 600ms};
constexpr Duration tcp_warmup = 80ms;
constexpr Duration tcp_tick = 5ms;

// Gives up on streams that have stopped moving.
class Watchdog {
 public:
  Watchdog(const End& end, const transport::TcpLink& link)
      : rendezvous_(end.rendezvous), link_(link), patience_(end.spec.patience * (end.drives() ? 1 : 3)) {}

  void check(std::uint64_t progress, Clock::time_point now) {
    if (std::exchange(progress_, progress) != progress) moved_at_ = now;
    rendezvous_.throw_if_peer_ended();
    if (now - moved_at_ > patience_) link_.throw_stalled(patience_);
  }

 private:
  const transport::Rendezvous& rendezvous_;
  const transport::TcpLink& link_;
  Duration patience_;
  std::uint64_t progress_ = UINT64_MAX;
  Clock::time_point moved_at_;
};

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
    watchdog_.check(link_.sent_bytes() + link_.received_bytes(), Clock::now());
    if (spins_) {
      std::this_thread::yield();
    } else {
      link_.wait(events, tcp_tick);
    }
  }

  transport::TcpLink& link_;
  Watchdog watchdog_;
  bool spins_;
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

std::span<std::byte> message_area(const End& end, std::size_t offset) {
  return {end.region.memory().host_bytes() + offset, end.spec.size_bytes};
}

// Keeps the streams full if this end drives, and empties them if the other does.
class StreamPump {
 public:
  StreamPump(const End& end, transport::TcpLink& link)
      : link_(link),
        watchdog_(end, link),
        message_(message_area(end, transport::Region::source_offset)),
        receives_(!end.is_client() || end.both_ways()),
        budget_bytes_(link.streams()),
        verified_bytes_(link.sent_bytes()) {}

  void set_budget(std::uint64_t bytes_per_stream) { budget_bytes_.assign(budget_bytes_.size(), bytes_per_stream); }
  std::uint64_t acknowledged_bytes() const {
    return acknowledged_bytes_ - std::min(acknowledged_bytes_, verified_bytes_);
  }
  Clock::time_point now() const { return now_; }

  template <class Condition>
  void run_until(Condition condition) {
    do {
      turn();
    } while (!condition());
  }

  void finish_budget() {
    run_until([this] { return !has_budget() && acknowledged_bytes_ == link_.sent_bytes(); });
  }

 private:
  bool has_budget() const { return *std::max_element(budget_bytes_.begin(), budget_bytes_.end()) > 0; }

  void turn() {
    // Nothing wakes a sender for the last acknowledgement, so it looks often while it waits for that.
    const bool draining = !has_budget() && acknowledged_bytes_ < link_.sent_bytes();
    link_.wait(static_cast<short>((has_budget() ? POLLOUT : 0) | (receives_ ? POLLIN : 0)), draining ? 20us : tcp_tick);
    for (std::size_t stream = 0; stream < link_.streams(); ++stream) {
      if (link_.ready(stream, POLLIN)) link_.discard(stream);
      if (link_.ready(stream, POLLOUT)) fill(stream);
    }
    acknowledged_bytes_ = link_.acknowledged_bytes();
    now_ = Clock::now();
    watchdog_.check(acknowledged_bytes_ + link_.received_bytes(), now_);
  }

  void fill(std::size_t stream) {
    constexpr int sends_per_turn = 16;
    for (int sends = 0; sends < sends_per_turn && budget_bytes_[stream] > 0; ++sends) {
      const auto piece = message_.first(std::min<std::uint64_t>(message_.size(), budget_bytes_[stream]));
      const std::size_t sent = link_.send(stream, piece);
      budget_bytes_[stream] -= sent;
      if (sent < piece.size()) return;
    }
  }

  transport::TcpLink& link_;
  Watchdog watchdog_;
  std::span<const std::byte> message_;
  bool receives_;
  std::vector<std::uint64_t> budget_bytes_;
  std::uint64_t verified_bytes_;
  std::uint64_t acknowledged_bytes_ = 0;
  Clock::time_point now_ = Clock::now();
};

// Only acknowledged bytes count: those that send() took may still be in this host's buffers.
void time_streams(const End& end, StreamPump& pump) {
  const std::uint64_t size = end.spec.size_bytes;
  const Clock::time_point began = Clock::now();
  pump.set_budget(end.settings.skips_warmup() ? 0 : UINT64_MAX);
  pump.run_until([&] {
    return end.settings.warm(pump.acknowledged_bytes() / size, pump.now() - began, pump.now() - began >= tcp_warmup);
  });
  if (const auto iterations = end.settings.iterations) {
    pump.set_budget(0);
    pump.finish_budget();
    const Clock::time_point start = pump.now();
    pump.set_budget(*iterations * size);
    pump.finish_budget();
    return end.report_bandwidth(static_cast<double>(*iterations) * end.spec.lanes, pump.now() - start);
  }
  constexpr std::uint64_t min_bytes = 128 << 10;
  RateEstimator estimator(tcp_pace, end.settings.duration_s, min_bytes, pump.acknowledged_bytes(), pump.now());
  pump.set_budget(UINT64_MAX);
  pump.run_until([&] { return estimator.observe(pump.acknowledged_bytes(), pump.now()); });
  end.report_bandwidth(static_cast<double>(estimator.count()) / static_cast<double>(size), estimator.elapsed());
  end.outcome.steady = estimator.steady();
}

void measure_tcp_bandwidth(const End& end, transport::TcpLink& link) {
  StreamPump pump(end, link);
  if (!end.drives()) return pump.run_until([] { return false; });
  const Clock::time_point began = Clock::now();
  const Duration cpu_before = thread_cpu_time();
  time_streams(end, pump);
  // TCP hides a lossy link well, and the interface's counters know nothing of it.
  const transport::Resends resends = link.resends();
  if (resends.packets > 0) end.facts().counters["retrans_pkts"] = resends.packets;
  if (resends.needless_packets > 0) end.facts().counters["needless_retrans_pkts"] = resends.needless_packets;
  if ((thread_cpu_time() - cpu_before) * 10 > (Clock::now() - began) * 9) {
    end.report_cpu_limit("one core drives all the streams of an interface");
  }
  if (end.both_ways()) {
    pump.set_budget(UINT64_MAX);
    end.rendezvous.send(true);
    pump.run_until([&] { return end.rendezvous.has_message(); });
    end.rendezvous.receive<bool>();
    end.rendezvous.barrier();
  }
  // What is queued along the path still arrives, and must not take the next measurement's share of the link.
  constexpr double longest_drain_s = 2;
  const double bytes_per_s = end.outcome.bandwidth_gbps.value_or(1) * 1e9 / 8;
  std::this_thread::sleep_for(from_seconds(std::min(static_cast<double>(link.close()) / bytes_per_s, longest_drain_s)));
}

void measure_tcp_latency(const End& end, transport::TcpLink& link) {
  Messenger messenger(end, link, end.settings.link.completion == transport::Completion::poll);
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
    if (!end.is_client()) end.rendezvous.wait_until_peer_ends();
  } else if (is_latency(end.spec.test)) {
    measure_tcp_latency(end, link);
  } else {
    measure_tcp_bandwidth(end, link);
  }
}

}  // namespace rdma_probe::bench
