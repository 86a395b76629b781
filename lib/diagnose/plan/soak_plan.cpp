#include "plan/soak_plan.hpp"

#include <cmath>
#include <map>
#include <numeric>

namespace rdma_probe::plan {
namespace {

// Enough to fill a switch's buffers. Each flow is a thread at either end.
constexpr std::uint32_t most_peers_at_once = 8;
// That all the flows into one NIC may queue together.
constexpr double shared_queue_s = 0.04;

// Each NIC of the rail's first half sends to one of the second and receives from another. The rail is in the order of
// its switches, so every flow crosses the top ones. Two different peers tell a NIC's stall from a link's.
std::vector<SoakPairing> permutation(std::uint32_t count, std::uint32_t turn) {
  const std::uint32_t half = count / 2;
  // A long stride soon meets every leaf, and one without a common divisor in the end every NIC.
  std::uint64_t stride = half * 3 / 8 + 1;
  while (std::gcd<std::uint64_t>(stride, half) != 1) ++stride;
  const auto shift = static_cast<std::uint32_t>(stride * turn % half);
  std::vector<SoakPairing> pairings;
  for (std::uint32_t place = 0; place < half; ++place) {
    pairings.push_back({place, half + (place + shift) % half});
    pairings.push_back({half + (place + shift + half / 2) % half, place});
  }
  // The odd one out steps into one of the flows.
  if (count % 2 == 1) pairings.push_back({count - 1, std::exchange(pairings[turn % pairings.size()].to, count - 1)});
  return pairings;
}

// The members of a group lie far apart, and take turns to receive.
std::vector<SoakPairing> incast(std::uint32_t count, std::uint32_t turn) {
  const std::uint32_t groups = (count + most_peers_at_once) / (most_peers_at_once + 1);
  std::vector<SoakPairing> pairings;
  for (std::uint32_t group = 0; group < groups; ++group) {
    const std::uint32_t members = (count - group + groups - 1) / groups;
    const std::uint32_t receiver = group + turn % members * groups;
    for (std::uint32_t place = group; place < count; place += groups) {
      if (place != receiver) pairings.push_back({place, receiver});
    }
  }
  return pairings;
}

std::vector<SoakPairing> all_to_all(std::uint32_t count, std::uint32_t turn) {
  const std::uint32_t peers = std::min(count - 1, most_peers_at_once);
  std::vector<SoakPairing> pairings;
  for (std::uint32_t peer = 0; peer < peers; ++peer) {
    const std::uint32_t distance = 1 + (turn + peer * ((count - 1) / peers)) % (count - 1);
    for (std::uint32_t place = 0; place < count; ++place) pairings.push_back({place, (place + distance) % count});
  }
  return pairings;
}

// A turn is long enough to show a flow's usual rate around a dip, and short enough to meet many peers.
std::uint32_t turns_in(double duration_s) {
  return static_cast<std::uint32_t>(std::max(2.0, std::round(duration_s / std::clamp(duration_s / 12, 5.0, 10.0))));
}

}  // namespace

std::vector<SoakPairing> soak_pairings(SoakPattern pattern, std::uint32_t count, std::uint32_t turn) {
  if (count < 2) return {};
  const std::array patterns{permutation, incast, all_to_all};
  return patterns.at(static_cast<std::size_t>(pattern))(count, turn);
}

bool soak_measures_nics(const PlanSettings& settings) {
  return settings.soak && settings.soak->pattern == SoakPattern::permutation && !settings.gpu_memory &&
         settings.tests.empty() && settings.sizes_bytes.empty() && !settings.min_gbps && !settings.verify;
}

SoakPlan::SoakPlan(const Situation& now)
    : now_(now),
      settings_(now.fabric.settings.soak.value_or(SoakSettings{})),
      turns_(turns_in(settings_.duration_s)),
      best_gbps_(now.fabric.rails.size()) {
  // The NICs behind a bad path load each other, so that no flow fails for that.
  const judge::Leaves& leaves = now.flows.leaves();
  for (const fabric::Rail& rail : now.fabric.rails) {
    std::map<PortId, std::vector<PortId>> groups;
    for (const PortId port : rail.ports) {
      const judge::Routes& routes = now.diagnosis.routes;
      if (now.flows.works(port) && !now.flows.lost(port) && routes.of_nic(port) != Route::bad)
        groups[routes.from_leaf(port) == Route::bad ? leaves.of(port) : no_port].push_back(port);
    }
    for (auto& entry : groups) groups_.push_back(std::move(entry.second));
  }
  for (const Trial& trial : now.evidence.trials) {
    double& best = best_gbps_[now.fabric.ports[now.fabric.id_of(trial.measurement.client)].rail];
    best = std::max(best, trial.outcome.bandwidth_gbps.value_or(0));
  }
}

std::optional<SoakFlow> SoakPlan::flow_between(PortId from, PortId to) const {
  const judge::LinkRecord* known = now_.flows.find({to, from});
  if ((known != nullptr && known->failed()) || now_.diagnosis.routes.is_cut({to, from})) return std::nullopt;
  std::optional<SoakFlow> flow;
  std::optional<Step> latency;
  for (Step step : now_.workload.steps_of({to, from})) {
    if (!step.headline || step.purpose != Purpose::measure) continue;
    // That test watches a byte which the load would overwrite.
    if (step.test == Test::write_lat) step.test = Test::send_lat;
    if (is_latency(step.test) && !latency) latency = step;
    if (is_latency(step.test) || flow) continue;
    flow = {now_.workload.measurement(verb_of(step.test) == Verb::read ? Link{from, to} : Link{to, from}, step)};
    flow->load.quick = false;
  }
  if (flow && latency) flow->latency = now_.workload.measurement({to, from}, *latency);
  return flow;
}

std::vector<SoakFlow> SoakPlan::flows_of(std::uint32_t turn, const std::function<bool(std::uint32_t)>& is_lost) const {
  std::vector<SoakFlow> flows;
  for (std::vector<PortId> ports : groups_) {
    const std::uint32_t rail = now_.fabric.ports[ports.front()].rail;
    std::erase_if(ports, [&](PortId port) { return is_lost(now_.fabric.node_of(port)); });
    const auto count = static_cast<std::uint32_t>(ports.size());
    const bool loopback = count == 1 && now_.fabric.single_node();
    std::vector<std::pair<SoakPairing, SoakFlow>> made;
    std::vector<std::uint32_t> sent(count);
    std::vector<std::uint32_t> received(count);
    for (const SoakPairing pair :
         loopback ? std::vector<SoakPairing>(1) : soak_pairings(settings_.pattern, count, turn)) {
      std::optional<SoakFlow> flow = flow_between(ports[pair.from], ports[pair.to]);
      if (!flow) continue;
      // One latency for each sender is enough.
      if (sent[pair.from]++ > 0) flow->latency.reset();
      ++received[pair.to];
      made.emplace_back(pair, std::move(*flow));
    }
    for (auto& [pair, flow] : made) {
      flow.sender_flows = sent[pair.from];
      flow.receiver_flows = received[pair.to];
      flow.crosses_halves =
          settings_.pattern == SoakPattern::permutation && (pair.from < count / 2) != (pair.to < count / 2);
      if (const double sharing = std::max(flow.sender_flows, flow.receiver_flows); sharing > 1) {
        const double messages = best_gbps_[rail] * 1e9 / 8 * shared_queue_s / static_cast<double>(flow.load.size_bytes);
        flow.messages_in_flight = static_cast<std::uint32_t>(std::min(messages / sharing, 1e6));
      }
      flows.push_back(std::move(flow));
    }
  }
  return flows;
}

}  // namespace rdma_probe::plan
