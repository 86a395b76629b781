// A router answers a trace from the port that the packet came in by. So the second address from a leaf is the far end
// of the uplink taken, and the last one towards it is the near end of the downlink. Only these two are the leaf's own.

#include "judge/cables.hpp"

#include <cmath>
#include <map>

#include "base/statistics.hpp"
#include "base/text.hpp"

namespace rdma_probe::judge {
namespace {

enum Way : std::uint8_t { up, down };

struct TracedFlow {
  FlowRef ref;
  LeafId peer = 0;
  std::array<std::string, 2> hops;  // by way
};

const FlowResult& result_of(const Draft& draft, const FlowRef& flow) {
  return draft.evidence.trials[flow.sweep->trial].outcome.flow_results[flow.index];
}

// Nothing answers over a dead cable, so for silent flows it is the address before: that of the spine, on the way from
// one other leaf. A path through as many tiers down as up has an odd number of routers.
std::vector<TracedFlow> traced_flows(const Draft& draft, LeafId leaf, Symptom symptom,
                                     const std::vector<bool>& suspect_leaves) {
  const Leaves& leaves = draft.flows.leaves();
  std::vector<TracedFlow> traced;
  std::optional<LeafId> only_peer;
  for (const SweepResult& sweep : draft.flows.sweeps().all()) {
    const bool is_client = leaves.of(sweep.link.client) == leaf;
    const LeafId peer = leaves.of(is_client ? sweep.link.server : sweep.link.client);
    if ((!is_client && leaves.of(sweep.link.server) != leaf) || suspect_leaves[peer] || peer == leaf) continue;
    for (std::size_t place = 0; place < sweep.flows.size(); ++place) {
      const auto index = static_cast<std::uint16_t>(place);
      const FlowResult& result = result_of(draft, {&sweep, index});
      if (!result.hops || !result.hops_back) continue;
      const std::vector<std::string>& out = is_client ? *result.hops : *result.hops_back;
      const std::vector<std::string>& in = is_client ? *result.hops_back : *result.hops;
      if (symptom == Symptom::silent) {
        if (in.size() < 2 || peer != only_peer.value_or(peer)) continue;
        only_peer = peer;
        traced.push_back({{&sweep, index}, peer, {"", in[1]}});
      } else if (out.size() >= 3 && in.size() >= 3 && in.size() % 2 == 1) {
        traced.push_back({{&sweep, index}, peer, {out[1], in.back()}});
      }
    }
  }
  return traced;
}

// Both directions of a cable have neighbouring addresses, so in order they pair up.
void join_directions(std::vector<Cable>& cables, const Draft& draft, Symptom symptom) {
  std::map<Metric, std::array<std::vector<Cable>, 2>> alike;
  for (Cable& cable : cables)
    alike[shortfall_of(draft, cable.flows, symptom).metric][cable.direction == Direction::send ? up : down].push_back(
        std::move(cable));
  cables.clear();
  for (auto& [metric, ways] : alike) {
    for (std::vector<Cable>& way : ways)
      std::sort(way.begin(), way.end(), [](auto& a, auto& b) { return natural_less(a.hops[0], b.hops[0]); });
    for (std::size_t index = 0; ways[up].size() == ways[down].size() && index < ways[up].size(); ++index) {
      Cable& cable = ways[up][index];
      const Cable& back = ways[down][index];
      cable.flows.insert(cable.flows.end(), back.flows.begin(), back.flows.end());
      if (back.hops != cable.hops) cable.hops.push_back(back.hops[0]);
      cable.direction = Direction::both;
    }
    if (ways[up].size() == ways[down].size()) ways[down].clear();
    for (std::vector<Cable>& way : ways) std::move(way.begin(), way.end(), std::back_inserter(cables));
  }
}

// Some switches send both directions of a flow the same way. Its two addresses then say no more than one.
bool is_symmetric(const std::vector<TracedFlow>& traced) {
  constexpr std::size_t telling_repeats = 8;
  std::map<std::string_view, std::string_view> far_ends;
  std::size_t flows = 0;
  for (const TracedFlow& flow : traced) {
    if (flow.hops[up].empty() || flow.hops[down].empty()) continue;
    if (far_ends.try_emplace(flow.hops[up], flow.hops[down]).first->second != flow.hops[down]) return false;
    ++flows;
  }
  return flows >= far_ends.size() + telling_repeats;
}

// A retest's burst first goes to the server, and only then comes back.
std::optional<Direction> direction_by_echoes(const Draft& draft, LeafId leaf, const std::vector<FlowRef>& flows) {
  std::array<int, 2> slow_less_quick{};
  for (const FlowRef& flow : flows) {
    const bool is_client = draft.flows.leaves().of(flow.sweep->link.client) == leaf;
    const double longest = 1 / (draft.evidence.policy.noisy_share * flow.sweep->reference_gbps);
    for (const Burst& burst : result_of(draft, flow).bursts) {
      if (!burst.forth_gbps || burst.gbps == 0) continue;
      slow_less_quick[is_client ? up : down] += 1 / *burst.forth_gbps > longest ? 1 : -1;
      slow_less_quick[is_client ? down : up] += 1 / burst.gbps - 1 / *burst.forth_gbps > longest ? 1 : -1;
    }
  }
  if (slow_less_quick[up] > 0) return slow_less_quick[down] > 0 ? Direction::both : Direction::send;
  return slow_less_quick[down] > 0 ? std::optional(Direction::receive) : std::nullopt;
}

}  // namespace

Cables find_cables(const Draft& draft, LeafId leaf, Symptom symptom, const std::vector<bool>& suspect_leaves,
                   const std::function<bool(LeafId)>& is_cleared) {
  const std::vector<TracedFlow> traced = traced_flows(draft, leaf, symptom, suspect_leaves);
  const bool symmetric = is_symmetric(traced);
  std::array<std::vector<std::string>, 2> addresses;
  const auto part_of = [&](const TracedFlow& flow, Way way) {
    auto known = std::find(addresses[way].begin(), addresses[way].end(), flow.hops[way]);
    if (known == addresses[way].end()) known = addresses[way].insert(known, flow.hops[way]);
    return PartId{way, static_cast<std::uint32_t>(known - addresses[way].begin())};
  };
  const auto visit_hops = [&](const TracedFlow& flow, const auto& visit) {
    for (const Way way : {up, down}) {
      if (!flow.hops[way].empty() && !(symmetric && way == down)) visit(part_of(flow, way));
    }
  };
  for (const TracedFlow& flow : traced) visit_hops(flow, [](PartId) {});
  const auto is_poor = [&](const TracedFlow& flow) {
    const SweptFlow& graded = flow.ref.sweep->flows[flow.ref.index];
    return graded.state == SweptFlow::State::poor && graded.symptom == symptom;
  };
  // That the leaf has a bad cable is proved. Luck would only have to send its bad flows the same way, or to make the
  // flows of one way the bad ones.
  const auto ways = static_cast<double>(std::max({addresses[up].size(), addresses[down].size(), std::size_t{2}}));
  const double poor_share = static_cast<double>(std::count_if(traced.begin(), traced.end(), is_poor)) /
                            static_cast<double>(traced.size() + 1);
  const double surprise = surprise_of(std::max(1 / ways, poor_share));
  Search search(draft.evidence.policy, 0.2);
  std::vector<FlowRef> poor;
  std::vector<LeafId> peers;
  for (const TracedFlow& flow : traced) {
    const bool both_answered = !flow.hops[down].empty() && (symptom == Symptom::silent || !flow.hops[up].empty());
    if (!is_poor(flow) || !both_answered) continue;
    const auto source = static_cast<std::uint32_t>(poor.size());
    poor.push_back(flow.ref);
    peers.push_back(flow.peer);
    search.add_poor({.source = source, .attempt = source, .surprise = surprise, .retest = true});
    visit_hops(flow, [&](PartId hop) { search.crosses(hop, {.rarity = 0, .least_members = 3}, source); });
  }
  if (poor.empty()) return {};
  // A burst may pass a lossy cable unharmed.
  const bool lossy = shortfall_of(draft, poor, symptom).metric == Metric::loss;
  for (const TracedFlow& flow : traced) {
    if (flow.ref.sweep->flows[flow.ref.index].state == SweptFlow::State::good)
      visit_hops(flow, [&](PartId hop) { search.add_good(hop, lossy ? 0.25 : 1); });
  }
  Cables cables;
  for (const Suspect& suspect : search.explain()) {
    if (!suspect.proved || suspect.margin < surprise) continue;
    // Flows to one leaf that share a spine share that leaf's cable too.
    const LeafId peer = peers[suspect.sources.front()];
    const auto goes_there = [&](std::uint32_t source) { return peers[source] == peer; };
    if (symptom != Symptom::silent && std::all_of(suspect.sources.begin(), suspect.sources.end(), goes_there) &&
        !is_cleared(peer))
      continue;
    Cable& cable = cables.found.emplace_back();
    for (const std::uint32_t source : suspect.sources) cable.flows.push_back(poor[source]);
    const std::string& address = addresses[suspect.part.kind][suspect.part.index];
    if (symptom == Symptom::silent) {
      cable.last_router = address;
      continue;
    }
    cable.hops = {address};
    cable.direction = suspect.part.kind == up ? Direction::send : Direction::receive;
  }
  if (symptom == Symptom::silent) {
    // Flows that died on their way up came down by any spine, so a second address may be chance.
    std::stable_sort(cables.found.begin(), cables.found.end(),
                     [](auto& a, auto& b) { return a.flows.size() > b.flows.size(); });
    cables.found.resize(std::min<std::size_t>(cables.found.size(), 1));
    return cables;
  }
  const auto is_explained = [&](const TracedFlow& flow) {
    return is_poor(flow) && std::any_of(cables.found.begin(), cables.found.end(), [&](const Cable& cable) {
             return cable.hops[0] == flow.hops[cable.direction == Direction::send ? up : down];
           });
  };
  const auto explained_count = std::count_if(traced.begin(), traced.end(), is_explained);
  // Where traces take other paths than their flows, bad flows share an address only now and then.
  const double explained_share = static_cast<double>(explained_count) / static_cast<double>(poor.size());
  cables.more_traces_would_help = explained_share < 0.85;
  if (explained_share < 0.5) cables.found.clear();
  join_directions(cables.found, draft, symptom);
  for (Cable& cable : cables.found) {
    // Fewer may all have met the same direction of a cable that is bad in both.
    constexpr std::size_t flows_to_show_one_way = 10;
    cables.more_traces_would_help |=
        !symmetric && cable.direction != Direction::both && cable.flows.size() < flows_to_show_one_way;
    if (symmetric) {
      const auto passes = [&](const TracedFlow& flow) {
        return flow.hops[up] == cable.hops[0] && !flow.hops[down].empty();
      };
      const std::string& other_end = std::find_if(traced.begin(), traced.end(), passes)->hops[down];
      if (other_end != cable.hops[0]) cable.hops.push_back(other_end);
      cable.direction = lossy ? std::nullopt : direction_by_echoes(draft, leaf, cable.flows);
    }
    if (cables.more_traces_would_help && cable.direction != Direction::both) cable.direction.reset();
  }
  return cables;
}

// A slow cable is slow also in bursts that lose nothing.
Shortfall shortfall_of(const Draft& draft, const std::vector<FlowRef>& flows, Symptom symptom) {
  const std::uint32_t trial = flows.back().sweep->trial;
  if (symptom != Symptom::degraded) return {trial};
  const Policy& policy = draft.evidence.policy;
  std::vector<double> shares;
  std::size_t slow_without_loss = 0;
  double packets = 0;
  double resent = 0;
  for (const FlowRef& flow : flows) {
    for (const Burst& burst : result_of(draft, flow).bursts) {
      shares.push_back(burst.gbps / std::max(flow.sweep->reference_gbps, 1e-9));
      slow_without_loss += shares.back() < policy.noisy_share && burst.resent_packets == 0 ? 1 : 0;
      packets += burst.packets;
      resent += burst.resent_packets;
    }
  }
  const Trial& example = draft.evidence.trials[trial];
  const bool port_lost = example.measurement.transport != Transport::tcp && loses_packets(example.outcome);
  if (2 * slow_without_loss > shares.size() && !port_lost)
    return {trial, Metric::bandwidth, Yardstick::peers, std::max(quantile(shares, 0.5), 1e-3), 1};
  return {trial, Metric::loss, Yardstick::peers, 1, resent / std::max(packets, 1.0)};
}

}  // namespace rdma_probe::judge
