// The server sends back as many bytes as it gets, so one burst loads both directions of a flow.

#include "bench/sweep.hpp"
#include "transport/failure.hpp"
#include "transport/tcp_link.hpp"

namespace rdma_probe::bench {
namespace {

// Long enough for a window to open on a fast link.
constexpr Duration least_tcp_burst = 4ms;

class Echoes {
 public:
  Echoes(const End& end, transport::TcpLink& link)
      : end_(end), link_(link), message_(end.region.memory().host_bytes(), end.spec.size_bytes) {}

  Burst burst(std::size_t stream) {
    try {
      return time_burst(stream);
    } catch (const transport::MeasurementError&) {
      end_.rendezvous.throw_if_peer_ended();
      link_.drop(stream);
      return {};
    }
  }

  // Until the client says that it is done. A burst has begun when data arrives on another stream than before.
  void serve() {
    std::size_t current = link_.streams();
    while (!end_.rendezvous.has_message()) {
      end_.rendezvous.throw_if_peer_ended();
      if (end_.rendezvous.deadline().expired()) link_.throw_stalled(end_.spec.patience);
      link_.wait(POLLIN, received_ > sent_ ? 100us : 2ms);
      for (std::size_t stream = 0; stream < link_.streams(); ++stream) {
        if (link_.is_open(stream)) echo(stream, current);
      }
    }
    if (current < link_.streams()) count_resent(current);
  }

 private:
  void begin(std::size_t stream) {
    sent_ = received_ = packets_ = 0;
    before_ = link_.state_of(stream);
  }

  // The first packet is of the full size, which a path must pass. Then small ones show loss within few bytes.
  void send_up_to(std::size_t stream, std::uint64_t total) {
    const std::uint64_t segment_bytes = std::max(before_.segment_bytes, 1U);
    std::uint64_t piece_bytes = std::max(received_, message_.size()) / std::max<int>(end_.sweep.packets, 1);
    if (piece_bytes > segment_bytes) piece_bytes -= piece_bytes % segment_bytes;
    while (sent_ < total) {
      const std::uint64_t wanted = std::min(sent_ <= 1 ? segment_bytes : piece_bytes, message_.size());
      const std::size_t count = link_.send_piece(stream, message_.first(std::min(wanted, total - sent_)));
      if (count == 0) return;
      sent_ += count;
      packets_ += (count + segment_bytes - 1) / segment_bytes;
    }
  }

  // No more is under way than has come back, so the end of the burst takes no longer than the rest did. A flow that
  // needs far longer than the best for half of it is spared the other half, and one that stays silent is soon given up.
  Burst time_burst(std::size_t stream) {
    const Duration stall_limit = from_seconds(end_.settings.timeout_s / 2);
    const Duration first_limit = std::clamp(8 * shortest_.value_or(stall_limit), stall_limit / 4, stall_limit);
    const Clock::time_point began = Clock::now();
    Clock::time_point moved_at = began;
    begin(stream);
    note_delay(stream);
    for (std::uint64_t total = message_.size() / 2; received_ < total;) {
      send_up_to(stream, total);
      link_.wait(POLLIN, 2ms);
      const std::size_t count = link_.discard(stream);
      received_ += count;
      if (count > 0) moved_at = Clock::now();
      const Duration limit = received_ == 0 ? first_limit : 2 * stall_limit;
      if (Clock::now() - moved_at > limit) link_.throw_stalled(limit);
      const Duration elapsed = moved_at - began;
      if (received_ == total && total < message_.size() && elapsed <= 2 * shortest_.value_or(elapsed))
        total = message_.size();
      if (received_ >= message_.size() && elapsed < least_tcp_burst && count > 0) total = 2 * received_;
    }
    shortest_ = std::min(moved_at - began, shortest_.value_or(Duration::max()));
    note_delay(stream);
    const transport::StreamState after = link_.state_of(stream);
    if (after.path_mtu_bytes < end_.spec.nic.mtu_bytes)
      end_.outcome.flow_results[stream].path_mtu_bytes = after.path_mtu_bytes;
    return {static_cast<double>(received_) * 8 / to_seconds(moved_at - began) / 1e9,
            static_cast<std::uint32_t>(2 * packets_), after.resent_since(before_)};
  }

  void note_delay(std::size_t stream) {
    end_.outcome.flow_results[stream].delay_us = link_.state_of(stream).least_round_trip_us;
  }

  void echo(std::size_t stream, std::size_t& current) {
    try {
      const std::size_t count = link_.ready(stream, POLLIN) ? link_.discard(stream) : 0;
      if (count > 0 && stream != current) {
        if (current < link_.streams()) count_resent(current);
        begin(current = stream);
        first_arrival_ = Clock::now();
        forth_gbps_.reset();
      }
      received_ += count;
      // The client sends so much without waiting for an echo.
      if (!forth_gbps_ && received_ >= message_.size() / 2)
        forth_gbps_ = static_cast<double>(received_) * 8 / to_seconds(Clock::now() - first_arrival_ + 10us) / 1e9;
      // A retest times the two ways apart, and acknowledgements must not queue behind the echo.
      const bool holds_back = end_.sweep.traces && !forth_gbps_;
      if (stream == current) send_up_to(stream, holds_back ? std::min<std::uint64_t>(received_, 1) : received_);
    } catch (const transport::MeasurementError&) {
      link_.drop(stream);
    }
  }

  void count_resent(std::size_t stream) {
    const std::uint32_t resent = link_.is_open(stream) ? link_.state_of(stream).resent_since(before_) : 0;
    end_.outcome.flow_results[stream].bursts.push_back(
        {.resent_packets = resent, .forth_gbps = end_.sweep.traces ? forth_gbps_ : std::nullopt});
  }

  const End& end_;
  transport::TcpLink& link_;
  std::span<const std::byte> message_;
  transport::StreamState before_;
  std::uint64_t sent_ = 0;
  std::uint64_t received_ = 0;
  std::uint64_t packets_ = 0;
  Clock::time_point first_arrival_;
  std::optional<double> forth_gbps_;
  std::optional<Duration> shortest_;  // of the bursts so far
};

}  // namespace

void sweep_tcp(const End& end) {
  transport::TcpLink link(end.spec, end.rendezvous);
  list_flows(end, [&](std::size_t stream) { return link.is_open(stream); });
  end.wait_for_start();
  Echoes echoes(end, link);
  if (end.is_client()) {
    const Clock::time_point began = Clock::now();
    load_flows(
        end.outcome.flow_results, end.sweep, [&](std::size_t stream) { return echoes.burst(stream); },
        [&] { return to_seconds(Clock::now() - began); });
  } else {
    echoes.serve();
  }
  const std::vector<std::uint16_t> chosen = agree_on_flows_to_trace(end);
  for (std::size_t stream = 0; stream < link.streams(); ++stream) link.drop(stream);
  end.report_leaf(link.peer_ip());
  const std::uint16_t listener_port = end.outcome.flows.listener_port;
  trace_flows(end, link.peer_ip(), chosen, [&](std::uint16_t label) {
    return end.is_client() == end.spec.client_listens ? transport::Tracer::tcp_flow(listener_port, label)
                                                      : transport::Tracer::tcp_flow(label, listener_port);
  });
}

}  // namespace rdma_probe::bench
