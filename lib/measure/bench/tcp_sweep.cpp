// The server sends back as many bytes as it gets, so one burst loads both directions of a flow.

#include "bench/sweep.hpp"
#include "transport/failure.hpp"
#include "transport/tcp_link.hpp"
#include "transport/trace.hpp"

namespace rdma_probe::bench {
namespace {

// Long enough for a window to open on a fast link.
constexpr Duration least_tcp_burst = 4ms;
constexpr std::uint64_t pieces_per_window = 16;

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
    sent_ = received_ = 0;
    before_ = link_.state_of(stream);
  }

  void send_up_to(std::size_t stream, std::uint64_t total) {
    const std::uint64_t segment_bytes = std::max(before_.segment_bytes, 1U);
    const std::uint64_t segments = std::max(received_, message_.size()) / pieces_per_window / segment_bytes;
    const std::uint64_t piece_bytes = std::min(std::max<std::uint64_t>(segments, 1) * segment_bytes, message_.size());
    while (sent_ < total) {
      const std::size_t count = link_.send_piece(stream, message_.first(std::min(piece_bytes, total - sent_)));
      if (count == 0) return;
      sent_ += count;
    }
  }

  // No more is under way than has come back, so the end of the burst takes no longer than the rest did.
  Burst time_burst(std::size_t stream) {
    const BurstLimits limits = burst_limits(end_, least_tcp_burst);
    const Clock::time_point began = Clock::now();
    Clock::time_point moved_at = began;
    begin(stream);
    for (std::uint64_t total = message_.size(); received_ < total;) {
      send_up_to(stream, total);
      link_.wait(POLLIN, 2ms);
      const std::size_t count = link_.discard(stream);
      received_ += count;
      if (count > 0) moved_at = Clock::now();
      if (Clock::now() - moved_at > limits.silence) link_.throw_stalled(limits.silence);
      if (received_ >= message_.size() && moved_at - began < limits.least && count > 0) total = 2 * received_;
    }
    const transport::StreamState after = link_.state_of(stream);
    if (after.path_mtu_bytes < end_.spec.nic.mtu_bytes)
      end_.outcome.flow_results[stream].path_mtu_bytes = after.path_mtu_bytes;
    return {static_cast<double>(received_) * 8 / to_seconds(moved_at - began) / 1e9,
            static_cast<std::uint32_t>(2 * received_ / std::max(after.segment_bytes, 1U)), after.resent_since(before_)};
  }

  void echo(std::size_t stream, std::size_t& current) {
    try {
      const std::size_t count = link_.ready(stream, POLLIN) ? link_.discard(stream) : 0;
      if (count > 0 && stream != current) {
        if (current < link_.streams()) count_resent(current);
        begin(current = stream);
      }
      received_ += count;
      if (stream == current) send_up_to(stream, received_);
    } catch (const transport::MeasurementError&) {
      link_.drop(stream);
    }
  }

  void count_resent(std::size_t stream) {
    const std::uint32_t resent = link_.is_open(stream) ? link_.state_of(stream).resent_since(before_) : 0;
    end_.outcome.flow_results[stream].bursts.push_back({.resent_packets = resent});
  }

  const End& end_;
  transport::TcpLink& link_;
  std::span<const std::byte> message_;
  transport::StreamState before_;
  std::uint64_t sent_ = 0;
  std::uint64_t received_ = 0;
};

}  // namespace

void sweep_tcp(const End& end) {
  transport::TcpLink link(end.spec, end.rendezvous);
  list_flows(end, [&](std::size_t stream) { return link.is_open(stream); });
  end.wait_for_start();
  Echoes echoes(end, link);
  if (end.is_client()) {
    load_flows(end, [&](std::size_t stream) { return echoes.burst(stream); });
  } else {
    echoes.serve();
  }
  end.rendezvous.barrier();
  if (!end.sweep.traces) return;
  for (std::size_t stream = 0; stream < link.streams(); ++stream) link.drop(stream);
  const transport::Tracer tracer(end.spec, link.peer_ip());
  const std::uint16_t listener_port = end.outcome.flows.listener_port;
  for (FlowResult& flow : end.outcome.flow_results) {
    flow.hops = end.is_client() == end.spec.client_listens ? tracer.trace_tcp(listener_port, flow.label)
                                                           : tracer.trace_tcp(flow.label, listener_port);
  }
}

}  // namespace rdma_probe::bench
