#include <map>
#include <unordered_set>

#include "plan/steps.hpp"

namespace rdma_probe::plan {
namespace {

// Bounds the search for another cabling order when a whole fabric is dead.
constexpr std::size_t most_crosswise_checks = 100'000;

Round checks_of(const Situation& now, const std::vector<Link>& links, bool retest) {
  Round round;
  std::unordered_set<std::uint64_t> seen(links.size());
  for (const Link& link : links) {
    // One node's matrix has each pair of NICs twice.
    if (now.flows.lost(link) || !seen.insert(link.key()).second) continue;
    round.measurements.emplace_back(now.workload.reach_check(link)).retest = retest;
  }
  return round;
}

// One dead path must not look like a dead NIC or link, so the flow that failed is tried again beside others.
void try_many_flows(const Situation& now, Measurement& check) {
  const Link link = now.fabric.link_of(check);
  const judge::Sweeps& sweeps = now.flows.sweeps();
  if (!now.fabric.on_one_rail(link) || !sweeps.labelled(link.server) || !sweeps.labelled(link.client)) return;
  check.sweep.flow_count = flows_of_a_poor_link;
  if (const judge::LinkRecord* known = now.flows.find(link); known != nullptr && known->failed())
    check.flows = now.evidence.trials[known->last_failure].outcome.flows;
}

// Most cells of a matrix are expected to fail on separate rails, and must cost only one time-out.
std::vector<Link> links_to_check_again(const Situation& now) {
  std::vector<Link> links;
  for (const judge::LinkRecord& record : now.flows.links()) {
    const Link& link = record.link;
    const bool matters =
        !now.fabric.coverage.across_rails ||
        (now.fabric.on_one_rail(link) && !(now.flows.works(link.server) && now.flows.works(link.client)));
    if (record.planned && record.failed() && record.failures == 1 && matters) links.push_back(link);
  }
  return links;
}

// Where several links between two nodes fail, the nodes may be cabled in another order.
void add_crosswise(const Situation& now, std::vector<Link>& links) {
  const Fabric& fabric = now.fabric;
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::vector<Link>> by_nodes;
  for (const Link& link : links) {
    if (fabric.transport_of(link.server) == Transport::srd || fabric.single_node()) continue;
    by_nodes[{fabric.node_of(link.server), fabric.node_of(link.client)}].push_back(link);
  }
  const std::size_t most = links.size() + most_crosswise_checks;
  for (const auto& entry : by_nodes) {
    for (const Link& one : entry.second) {
      for (const Link& other : entry.second) {
        const Link crossed{one.server, other.client};
        if (links.size() < most && fabric.may_share_network(crossed)) links.push_back(crossed);
      }
    }
  }
}

// A NIC that has reached nothing must fail with two that work before it is blamed. Where none on its rail is known to
// work, it tries more of them; with only two nodes, its peer's other NICs.
void add_other_peers(const Situation& now, PortId port, std::vector<Link>& links) {
  const Fabric& fabric = now.fabric;
  const auto untried = [&](PortId peer) { return now.flows.find({peer, port}) == nullptr && !now.flows.lost(peer); };
  std::size_t found = 0;
  visit_rail_mates(fabric, port, [&](PortId peer) {
    if (!now.flows.works(peer) || !untried(peer)) return false;
    links.push_back({peer, port});
    return ++found == 2;
  });
  if (found > 0 || now.evidence.rounds > 1) return;
  visit_rail_mates(fabric, port, [&](PortId peer) {
    if (!untried(peer)) return false;
    links.push_back({peer, port});
    return ++found == 6;
  });
  if (fabric.rail_of(port).ports.size() > 2) return;
  const PortId partner = now.flows.links()[now.flows.links_of(port).front()].link.other(port);
  for (const PortId peer : fabric.ports_of[fabric.node_of(partner)]) {
    if (now.flows.works(peer) && untried(peer) && fabric.may_share_network({peer, port})) links.push_back({peer, port});
  }
}

}  // namespace

Round first_reach_checks(const Situation& now) {
  std::vector<Link> links;
  links.reserve(now.links.size());
  for (const PlannedLink& planned : now.links) links.push_back(planned.link);
  return checks_of(now, links, false);
}

Round more_reach_checks(const Situation& now) {
  std::vector<Link> links = links_to_check_again(now);
  if (!now.fabric.coverage.across_rails && !now.fabric.single_node()) {
    add_crosswise(now, links);
    for (const auto& suspect : now.diagnosis.questions.front().suspects) {
      add_other_peers(now, judge::port_of(suspect.half), links);
    }
  }
  Round round = checks_of(now, links, true);
  for (Measurement& check : round.measurements) try_many_flows(now, check);
  return round;
}

}  // namespace rdma_probe::plan
