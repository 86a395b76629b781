#include "watch/movement.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"

namespace rdma_probe::watch {
namespace {

using node::CounterClass;
using node::CounterValues;

// A rate is given only where the span that its counters cover is known to one part in so many.
constexpr int span_precision = 20;

// How far each counter moved at the least. Zeros are kept, since a counter that is missing says nothing.
struct Movement {
  CounterValues moved;
  std::vector<std::string> fallen;
  std::vector<std::string> stuck;
};

// A counter that fell has wrapped or was reset, and either way has since counted up to its new value.
Movement movement_between(const CounterValues& before, const CounterValues& after) {
  Movement movement;
  for (const auto& [name, value] : after) {
    const auto earlier = before.find(name);
    if (earlier == before.end() || node::counter_meaning(name).kind == CounterClass::other) continue;
    const bool fell = value < earlier->second;
    movement.moved[name] = fell ? value : value - earlier->second;
    if (fell) movement.fallen.push_back(name);
    if (node::counter_is_stuck(name, value)) movement.stuck.push_back(name);
  }
  return movement;
}

// Any counter that fell makes every count a lower bound, since a reset may also have hit one that has since passed its
// old value.
std::optional<EventCount> count_from(const CounterValues& counters, std::uint64_t count, const Movement& movement) {
  if (counters.empty()) return std::nullopt;
  const bool any_stuck = std::any_of(movement.stuck.begin(), movement.stuck.end(),
                                     [&](const std::string& name) { return counters.contains(name); });
  return EventCount{count, any_stuck || !movement.fallen.empty()};
}

// A loss shows at the sender and at the receiver. Adding the two sides sets a NIC that loses in both directions above
// its partners, each of which sees one.
std::uint64_t losses_in_both_directions(CounterValues retries) {
  CounterValues as_receiver;
  for (const char* name : {"out_of_sequence", "out_of_seq_request", "oos_drop_count", "resp_rx_outouf_seq"})
    as_receiver.insert(retries.extract(name));
  return node::loss_events(retries) + node::loss_events(as_receiver);
}

void add_events(const Movement& movement, NicSample& sample) {
  const CounterValues errors = node::counters_of_class(movement.moved, CounterClass::error);
  const CounterValues retries = node::counters_of_class(movement.moved, CounterClass::retry);
  CounterValues pauses;
  std::uint64_t pause_frames = 0;
  for (const auto& [name, count] : movement.moved) {
    if (count > 0 && node::tells_of_trouble(node::counter_meaning(name).kind)) sample.counters[name] = count;
    if (!counts_pause_frames(name)) continue;
    pauses[name] = count;
    pause_frames += count;
  }
  sample.errors = count_from(errors, node::loss_events(errors), movement);
  sample.retries = count_from(retries, losses_in_both_directions(retries), movement);
  sample.pause_frames = count_from(pauses, pause_frames, movement);
}

std::optional<std::uint64_t> packets_in(const CounterValues& moved) {
  // The first set that the port has: the standard counters, a plain interface's, EFA's and Broadcom's, Soft-RoCE's,
  // and Pensando's.
  constexpr std::pair<const char*, const char*> names[] = {{"port_xmit_packets", "port_rcv_packets"},
                                                           {"tx_packets", "rx_packets"},
                                                           {"tx_pkts", "rx_pkts"},
                                                           {"sent_pkts", "rcvd_pkts"},
                                                           {"tx_rdma_ucast_pkts", "rx_rdma_ucast_pkts"}};
  for (const auto& [sent, received] : names) {
    if (moved.contains(sent) && moved.contains(received)) return moved.at(sent) + moved.at(received);
  }
  return std::nullopt;
}

void add_traffic(const Nic& nic, const Movement& movement, bool span_is_sure, NicSample& sample) {
  CounterValues traffic = node::counters_of_class(movement.moved, CounterClass::traffic);
  for (const std::string& name : movement.stuck) traffic.erase(name);
  traffic = node::with_data_in_bytes(std::move(traffic));
  const auto gbps = [&](std::optional<std::uint64_t> bytes) {
    return bytes ? std::optional(static_cast<double>(*bytes) * 8 / 1e9 / sample.span_s) : std::nullopt;
  };
  sample.send_gbps = gbps(node::bytes_sent(traffic));
  sample.receive_gbps = gbps(node::bytes_received(traffic));
  sample.packets = packets_in(traffic);
  const double most_gbps = std::max(sample.send_gbps.value_or(0), sample.receive_gbps.value_or(0));
  // Counts need no clock, so a busy node still tells its share of lost packets, and which NICs are idle.
  if (!span_is_sure && most_gbps >= idle_gbps) {
    sample.notes.emplace_back("the node was too busy to time its counters; give a longer --interval");
  } else if (nic.rate_gbps && most_gbps > *nic.rate_gbps * (1 + 2.0 / span_precision)) {
    sample.notes.emplace_back("its byte counters moved faster than its link runs, so there is no throughput");
  } else {
    return;
  }
  sample.send_gbps = sample.receive_gbps = std::nullopt;
}

}  // namespace

bool counts_pause_frames(std::string_view counter) {
  return counter.ends_with("_pause_frames") || counter.ends_with("_pfc_frames");
}

Duration shortest_interval(const node::CounterSnapshot& counters) {
  return std::max(counters.lifespan, counters.byte_refresh * span_precision);
}

NicSample sample_between(const Nic& nic, const std::optional<Reading>& before, const std::optional<Reading>& after) {
  // A card that does not answer is not known to be down.
  const bool may_be_active = nic.active() || nic.state == "unknown";
  NicSample sample{.device = nic.name,
                   .port = nic.port,
                   .kind = nic.kind,
                   .model_id = nic.pci ? nic.pci->model_id() : 0,
                   .was_active = may_be_active,
                   .is_active = may_be_active,
                   .netdev = nic.netdev};
  if (!before || !after) {
    sample.notes.emplace_back("its counters did not answer; look for firmware errors in dmesg");
    return sample;
  }
  // Each reading is taken to be from the middle of the time that it took.
  const Duration uncertainty = ((before->ended - before->began) + (after->ended - after->began)) / 2;
  const Duration span = after->ended - before->began - uncertainty;
  sample.span_s = to_seconds(span);
  const Movement movement = movement_between(before->counters.values, after->counters.values);
  add_events(movement, sample);
  if (!movement.stuck.empty())
    sample.notes.push_back(fmt::format("stuck at the maximum: {}; 'perfquery -R' resets", join(movement.stuck, ", ")));
  if (movement.moved.empty()) {
    sample.notes.emplace_back("it has no counters that can be read");
  } else if (!movement.fallen.empty()) {
    sample.notes.emplace_back("a counter wrapped or was reset, so the counts are lower bounds; watch again");
  } else if (span < shortest_interval(before->counters)) {
    sample.notes.emplace_back("the interval was too short for its counters; give a longer --interval");
  } else {
    add_traffic(nic, movement, span > uncertainty * span_precision, sample);
  }
  return sample;
}

}  // namespace rdma_probe::watch
