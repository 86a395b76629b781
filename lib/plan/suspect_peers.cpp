#include <algorithm>

#include "plan/reach.hpp"
#include "plan/reach_log.hpp"
#include "plan/suspects.hpp"

namespace rdma_probe::plan {
namespace {

// Places on a rail are searched one by one this far, and then in doubling steps.
constexpr std::uint32_t nearby_places = 48;

// Where the switches are unknown, a suspect waits for one of its nearest peers: farther ones are likelier to lie behind
// an uplink that other retests use.
constexpr std::size_t near_candidates = 8;

// Why one peer is worse than another, the weightiest first.
enum Drawback : unsigned {
  unproven = 16,   // not known to be good; a good score would still clear both
  other_leaf = 8,  // uplinks may be busy with other jobs
  tried = 4,
  same_way = 2,      // lies on the same side as most witnesses, and so perhaps behind the same unknown uplink
  needed_itself = 1  // its node has suspects of its own
};

// Nearest first, until `visit` gives true.
template <class Visit>
void visit_rail_mates(const Fabric& fabric, PortId port, const Visit& visit) {
  const std::vector<PortId>& rail = fabric.rails[fabric.ports[port].rail];
  const std::size_t place = fabric.ports[port].place;
  for (std::size_t away = 1; away < rail.size(); away = away < nearby_places ? away + 1 : away * 2) {
    if (place + away < rail.size() && visit(rail[place + away])) return;
    if (place >= away && visit(rail[place - away])) return;
  }
}

}  // namespace

std::optional<PortId> Suspects::choose_peer(const std::vector<SideId>& sides, const QuietRound* round) const {
  const PortId port = port_of(sides.front());
  const Case& entry = cases_[sides.front()];
  const Evidence evidence = evidence_against(sides.front());
  const auto witnesses_before = static_cast<std::size_t>(
      std::count_if(evidence.witnesses.begin(), evidence.witnesses.end(), [&](PortId peer) { return peer < port; }));

  const auto drawbacks = [&](PortId peer) -> std::optional<unsigned> {
    if (peer == port || run_.faults.condemned({port, peer}) || run_.ledger.lost(peer)) return std::nullopt;
    unsigned found = 0;
    for (const SideId side : sides) {
      const SideId other = series_.opposite(side, peer);
      if (series_.best(other) == 0 || cases_[other].state == State::convicted) return std::nullopt;
      if (series_.best(other) < evidence.floor) found |= unproven;
    }
    const auto with_peer = [&](std::uint32_t index) { return port_of(series_.at(index).other(sides.front())) == peer; };
    if (std::any_of(entry.observations.begin(), entry.observations.end(), with_peer)) found |= tried;
    if ((found & unproven) != 0 && (entry.attempts > 0 || (found & tried) != 0)) return std::nullopt;
    if ((found & tried) != 0 && evidence.witnesses.size() < 2) return std::nullopt;
    if (run_.reachability.failed({port, peer})) return std::nullopt;
    const std::size_t on_its_side = peer < port ? witnesses_before : evidence.witnesses.size() - witnesses_before;
    if (on_its_side * 2 > evidence.witnesses.size()) found |= same_way;
    if (fabric_.switches.leaf_of(fabric_.node_of(peer)) != fabric_.switches.leaf_of(fabric_.node_of(port))) {
      found |= other_leaf;
    }
    return found | (node_has_open_case(peer) ? needed_itself : 0U);
  };

  std::optional<PortId> chosen;
  unsigned least = ~0U;
  std::size_t candidates = 0;
  const bool stay_near = round != nullptr && !round->one_at_a_time() && fabric_.switches.size() == 1;
  const auto consider = [&](PortId peer) {
    const std::optional<unsigned> found = drawbacks(peer);
    if (found && stay_near && ++candidates > near_candidates) return true;
    if (found && *found < least && (round == nullptr || round->admits({port, peer}))) {
      chosen = peer;
      least = *found;
    }
    return chosen && (round == nullptr || least == 0);
  };
  if (!entry.only_known_peers) visit_rail_mates(fabric_, port, consider);
  for (const PortId peer : run_.reachability.peers_of(port)) {
    if (consider(peer)) break;
  }
  return chosen;
}

void Suspects::look_across_rails() {
  std::vector<Link> links;
  for (const SideId side : open_) {
    if (!stranded(side) || fabric_.single_node()) continue;
    const PortId port = port_of(side);
    const PortId partner = port_of(series_.at(cases_[side].observations.front()).other(side));
    for (const PortId other : fabric_.ports_of[fabric_.node_of(partner)]) {
      const Link link{port, other};
      if (may_share_network(fabric_, link) && !run_.reachability.reached(link) && !run_.reachability.failed(link) &&
          series_.best(series_.opposite(side, other)) >= evidence_against(side).floor) {
        links.push_back(link);
      }
    }
  }
  ReachLog(run_).check(links);
}

}  // namespace rdma_probe::plan
