#include "simulated_paths.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "bench/sweep.hpp"

namespace rdma_probe::plan {
namespace {

constexpr std::uint32_t packets_in_a_burst = 64;

std::uint64_t mixed(std::uint64_t hash, std::uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 29;
}

CableTruth in_series(const CableTruth& one, const CableTruth& other) {
  return {one.dead || other.dead, one.small_mtu || other.small_mtu, one.loss + other.loss,
          std::min(one.share, other.share)};
}

}  // namespace

void SimulatedPaths::choose_labels(const Measurement& made, Outcome& outcome) {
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
  std::uint64_t hash = mixed(mixed(1, from.node << 8 | from.nic), to.node << 8 | to.nic);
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

Burst SimulatedPaths::burst(const Measurement& made, const Ends& ends, const CableTruth& met) {
  if (met.small_mtu) return {};
  std::uint32_t lost = 0;
  const double loss = met.loss + ends.loss;
  for (std::uint32_t packet = 0; loss > 0 && packet < packets_in_a_burst; ++packet) lost += uniform() < loss ? 1 : 0;
  // A burst is short, so it scatters more than a measurement, and now and then the host holds it up.
  double share = met.share * (1 - 0.2 * uniform()) / (1 + lost);
  if (uniform() < 0.02) share *= uniform();
  if (ends.has_company && ends.client_leaf != ends.server_leaf && uniform() < collision_chance)
    share /= 2 + random_() % 2;
  return {ends.gbps * share, packets_in_a_burst, made.transport == Transport::tcp ? lost : 0};
}

void SimulatedPaths::sweep(const Measurement& made, const Ends& ends, Outcome& outcome) {
  const std::uint16_t listener_port = outcome.flows.listener_port;
  for (const std::uint16_t label : outcome.flows.labels) {
    const CableTruth met = path(made, ends, label, listener_port);
    FlowResult& flow = outcome.flow_results.emplace_back(FlowResult{label, !met.dead});
    for (int turn = 0; flow.opened && turn < made.sweep.turns && (turn == 0 || flow.bursts.back().gbps > 0); ++turn)
      flow.bursts.push_back(burst(made, ends, met));
    if (!made.sweep.traces || spines == 0) continue;
    flow.hops = trace(made, ends.client_leaf, ends.server_leaf, spine_of(made, label, listener_port, false));
    flow.hops_back = trace(made, ends.server_leaf, ends.client_leaf, spine_of(made, label, listener_port, true));
  }
  for (const std::size_t index : bench::flows_to_repeat(outcome.flow_results)) {
    FlowResult& flow = outcome.flow_results[index];
    for (int turn = 0; turn < 2; ++turn)
      flow.bursts.push_back(burst(made, ends, path(made, ends, flow.label, listener_port)));
  }
}

}  // namespace rdma_probe::plan
