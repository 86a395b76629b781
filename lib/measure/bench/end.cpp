#include "bench/end.hpp"

#include "bench/pattern.hpp"
#include "bench/sweep.hpp"
#include "bench/tests.hpp"
#include "transport/trace.hpp"

namespace rdma_probe::bench {
namespace {

double seconds_on_slowest_link(std::uint64_t size_bytes, std::uint32_t lanes) {
  constexpr double slowest_link_bytes_per_s = 1e6;
  return static_cast<double>(size_bytes) * lanes / slowest_link_bytes_per_s;
}

Waiter::Manner manner_of_waiting(const End& end, const transport::VerbsLink& link) {
  if (link.connection().queues.channel() != nullptr) return Waiter::Manner::event;
  if (end.shares_core) return Waiter::Manner::yield;
  // Latency under load is measured beside the load's own threads, which must go on.
  const bool spins = is_latency(end.spec.test) && !end.spec.reach_only && !end.hooks.window_start;
  return spins ? Waiter::Manner::spin : Waiter::Manner::nap;
}

// The acknowledgement of one message proves the path in both directions.
void check_verbs_reach(const End& end, transport::VerbsLink& link, Waiter& waiter) {
  transport::RequestChain chain(link.connection(), link.test_request(), 1);
  link.post(link.lanes()[0], chain, 1, true);
  while (link.completed() == 0) waiter.step();
  end.outcome.messages = 1;
  if (end.finds_leaf) end.report_leaf(transport::ip_of_gid(link.connection().peer.gid));
}

void run_verbs_end(const End& end) {
  transport::VerbsLink link(*end.device, end.region, end.spec, end.rendezvous);
  const TrafficCount count(end, [&] { return link.posted() * end.spec.size_bytes; });
  if (!end.device->efa()) end.outcome.mtu_bytes = link.connection().mtu_bytes;
  // Only an end that drives can tell silence from a client that is busy with something else.
  const Duration patience = end.drives() ? end.spec.patience : end.rendezvous.deadline().remaining();
  if (end.verify) {
    Waiter waiter(link, end, Waiter::Manner::nap, end.spec.patience * (end.drives() ? 1 : 3));
    verify_verbs(end, link, waiter);
  }
  Waiter waiter(link, end, manner_of_waiting(end, link), patience);
  link.start_receiving(end.settings.is_ping_pong(end.spec.test) ? transport::Flow::ping_pong : transport::Flow::stream);
  end.wait_for_start();
  if (!end.is_client() && (end.spec.reach_only || !end.settings.server_is_busy(end.spec.test))) {
    end.rendezvous.wait_until_peer_ends();
  } else if (end.spec.reach_only) {
    check_verbs_reach(end, link, waiter);
  } else if (is_latency(end.spec.test)) {
    measure_verbs_latency(end, link, waiter);
  } else {
    measure_verbs_bandwidth(end, link, waiter);
  }
}

}  // namespace

void End::wait_for_start() const {
  if (hooks.when_connected) hooks.when_connected();
  if (!is_client() || both_ways()) rendezvous.send(true);
  if (drives()) rendezvous.receive<bool>();
  if (hooks.window_start) rendezvous.sleep_until(*hooks.window_start);
}

bool End::verified_enough(std::uint64_t messages, Duration elapsed) const {
  if (!settings.verify) return true;
  if (settings.iterations) return messages >= *settings.iterations;
  return elapsed >= from_seconds(settings.duration_s.value_or(0.05));
}

void End::report_bandwidth(const Rate& rate, std::uint64_t unit_bytes) const {
  const double bytes = static_cast<double>(rate.count) * static_cast<double>(unit_bytes);
  const double messages = bytes / static_cast<double>(spec.size_bytes);
  outcome.messages = static_cast<std::uint64_t>(messages);
  outcome.duration_s = rate.elapsed_s;
  outcome.at_s = to_seconds(Clock::now().time_since_epoch()) - rate.elapsed_s;
  outcome.message_rate_mpps = messages / rate.elapsed_s / 1e6;
  outcome.bandwidth_gbps = bytes * 8 / rate.elapsed_s / 1e9;
  if (rate.uncertainty) outcome.uncertainty_percent = 100 * *rate.uncertainty;
  outcome.steady = rate.steady;
}

void End::report_leaf(const std::string& peer_ip) const {
  if (finds_leaf && is_client()) outcome.same_leaf = transport::Tracer(spec, peer_ip).is_on_the_same_leaf();
}

void End::report_cpu_limit(std::string_view advice) const {
  facts().limit = Limit::cpu;
  outcome.notes.push_back(fmt::format("the CPU, not the link, was the limit; {}", advice));
}

void run_end(const End& end) {
  if (end.shares_core && !end.spec.reach_only) end.report_cpu_limit("both ends shared one core: add -c2");
  if (end.sweep.flow_count > 0) return (end.device != nullptr ? sweep_verbs : sweep_tcp)(end);
  try {
    (end.device != nullptr ? run_verbs_end : run_tcp_end)(end);
  } catch (const WindowEnded&) {
    if (const Rate rate = end.hooks.sampler->rate(); rate.elapsed_s > 0) end.report_bandwidth(rate, 1);
  }
}

std::size_t area_bytes_needed(std::uint64_t size_bytes, bool verify) {
  return size_bytes * (verify ? verify_slots(size_bytes) : 1);
}

Duration patience_for(const BenchSettings& settings, std::uint64_t size_bytes, std::uint32_t lanes, bool reach_only) {
  if (reach_only) return from_seconds(settings.timeout_s);
  return from_seconds(2 * settings.timeout_s + std::min(seconds_on_slowest_link(size_bytes, lanes), 60.0));
}

Duration longest_measurement(const BenchSettings& settings, std::uint64_t size_bytes, std::uint32_t lanes) {
  constexpr double month_s = 30 * 24 * 3600;
  const auto messages = static_cast<double>(settings.iterations.value_or(0) + settings.warmup_messages.value_or(0) + 8);
  const double traffic_s = messages * (seconds_on_slowest_link(size_bytes, lanes) + 0.01);
  // Verification runs as long as the measurement, once in each direction.
  const double timed_s = (traffic_s + settings.duration_s.value_or(0)) * (settings.verify ? 3 : 1);
  return from_seconds(std::min(60 + 10 * settings.timeout_s + settings.warmup_s.value_or(0) + timed_s, month_s));
}

}  // namespace rdma_probe::bench
