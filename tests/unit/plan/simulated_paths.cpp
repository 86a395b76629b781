#include "simulated_paths.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "bench/sweep.hpp"

namespace rdma_probe::plan {
namespace {

CableTruth in_series(const CableTruth& one, const CableTruth& other) {
  return {one.dead || other.dead, one.small_mtu || other.small_mtu, one.loss + other.loss,
          std::min(one.share, other.share)};
}

}  // namespace

std::uint64_t mixed(std::uint64_t hash, std::uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 29;
}

void SimulatedPaths::choose_labels(const Measurement& made, Outcome& outcome) {
  if (hashes_queue_pairs) queue_pairs_ = random_();
  const auto any_label = [&] { return static_cast<std::uint16_t>(1 + random_() % 16383); };
  const std::size_t count = made.sweep.flow_count > 0 ? made.sweep.flow_count : made.is_check() ? 1 : made.qps;
  std::vector<std::uint16_t>& labels = (outcome.flows = made.flows).labels;
  labels.resize(std::min(labels.size(), count));
  while (labels.size() < count) {
    const std::uint16_t label = any_label();
    if (std::find(labels.begin(), labels.end(), label) == labels.end()) labels.push_back(label);
  }
  if (made.transport == Transport::tcp && outcome.flows.listener_port == 0) outcome.flows.listener_port = any_label();
}

std::string SimulatedPaths::address(std::uint32_t leaf, std::uint32_t spine, bool at_spine) {
  return fmt::format("10.{}.{}.{}", leaf, spine, at_spine ? 2 : 1);
}

std::uint32_t SimulatedPaths::spine_of(const Measurement& made, std::uint16_t label, std::uint16_t listener_port,
                                       bool back) const {
  const NicRef from = back ? made.server : made.client;
  const NicRef to = back ? made.client : made.server;
  const bool from_listener = made.transport == Transport::tcp && back != made.client_listens;
  std::uint64_t hash = mixed(mixed(1 + queue_pairs_, from.node << 8 | from.nic), to.node << 8 | to.nic);
  hash = mixed(mixed(hash, from_listener ? listener_port : label), from_listener ? label : listener_port);
  return (hash >> 16) % spines;
}

CableTruth SimulatedPaths::cable(const Measurement& made, std::uint32_t leaf, std::uint32_t spine,
                                 Direction way) const {
  const auto found = cables.find({made.client.nic, leaf, spine});
  const bool harms =
      found != cables.end() && (found->second.direction == way || found->second.direction == Direction::both);
  return harms ? found->second : CableTruth{};
}

CableTruth SimulatedPaths::path(const Measurement& made, const Ends& ends, std::uint16_t label,
                                std::uint16_t listener_port) const {
  CableTruth met;
  if (cables.empty() || ends.client_leaf == ends.server_leaf) return met;
  for (const bool back : {false, true}) {
    const std::uint32_t spine = spine_of(made, label, listener_port, back);
    met = in_series(met, in_series(cable(made, back ? ends.server_leaf : ends.client_leaf, spine, Direction::send),
                                   cable(made, back ? ends.client_leaf : ends.server_leaf, spine, Direction::receive)));
  }
  return met;
}

CableTruth SimulatedPaths::worst_path(const Measurement& made, const Ends& ends, const FlowLabels& flows) const {
  CableTruth met;
  for (const std::uint16_t label : flows.labels) met = in_series(met, path(made, ends, label, flows.listener_port));
  return met;
}

// Each router answers from the port that the packet came in by.
std::vector<std::string> SimulatedPaths::trace(const Measurement& made, std::uint32_t from, std::uint32_t to,
                                               std::uint32_t spine) const {
  if (!routers_answer) return {};
  std::vector<std::string> hops{fmt::format("10.{}.255.254", from)};
  if (from == to) return hops;
  hops.push_back(cable(made, from, spine, Direction::send).dead ? "" : address(from, spine, true));
  hops.push_back(hops.back().empty() || cable(made, to, spine, Direction::receive).dead ? ""
                                                                                        : address(to, spine, false));
  return hops;
}

Burst SimulatedPaths::burst(const Measurement& made, const Ends& ends, const CableTruth& met, Outcome& outcome) {
  if (met.small_mtu) return {};
  const std::uint32_t packets = made.transport == Transport::tcp ? made.sweep.packets : 64;
  std::uint32_t lost = 0;
  const double loss = met.loss + ends.loss;
  for (std::uint32_t packet = 0; loss > 0 && packet < packets; ++packet) lost += uniform() < loss ? 1 : 0;
  if (lost > 0 && made.transport != Transport::tcp) outcome.client.counters["packet_seq_err"] += lost;
  // A burst is short, so it scatters more than a measurement, and now and then the host holds it up.
  double share = met.share * (1 - 0.2 * uniform()) / (1 + lost);
  if (uniform() < 0.02) share *= uniform();
  if (ends.has_company && ends.client_leaf != ends.server_leaf && uniform() < collision_chance)
    share /= 2 + random_() % 2;
  if (ends.queue_us > 0) share *= 0.2 + 0.5 * uniform();
  return {ends.gbps * share, 2 * packets, made.transport == Transport::tcp ? lost : 0};
}

// The agent's own code chooses which flows to load, repeat and trace.
void SimulatedPaths::sweep(const Measurement& made, const Ends& ends, Outcome& outcome) {
  const std::uint16_t listener_port = outcome.flows.listener_port;
  std::vector<FlowResult>& flows = outcome.flow_results;
  for (const std::uint16_t label : outcome.flows.labels)
    flows.push_back({label, !path(made, ends, label, listener_port).dead});
  if (std::none_of(flows.begin(), flows.end(), [](const FlowResult& flow) { return flow.opened; })) {
    outcome = {
        .failure = Failure{FailureKind::unreachable, {}, "no answer"}, .at_s = outcome.at_s, .flows = outcome.flows};
    return;
  }
  const auto load = [&](std::size_t flow) {
    flows[flow].delay_us = ends.delay_us + ends.queue_us;
    return burst(made, ends, path(made, ends, flows[flow].label, listener_port), outcome);
  };
  bench::load_flows(flows, made.sweep, load, [] { return 0.0; });
  queue_pairs_ = 0;
  for (const std::size_t index : spines > 0 ? bench::flows_to_trace(flows, made.sweep) : std::vector<std::uint16_t>()) {
    FlowResult& flow = flows[index];
    flow.hops = trace(made, ends.client_leaf, ends.server_leaf, spine_of(made, flow.label, listener_port, false));
    flow.hops_back = trace(made, ends.server_leaf, ends.client_leaf, spine_of(made, flow.label, listener_port, true));
  }
}

}  // namespace rdma_probe::plan
