#include <map>

#include <utility>
#include "plan/steps.hpp"

namespace rdma_probe::plan {
namespace {

// Bounds the search for another cabling order when a whole fabric is dead.
constexpr std::size_t most_crosswise_checks = 100'000;
// On one rail. That is every pair of up to 91 leaves.
constexpr std::size_t most_leaf_pairs = 4096;
// A NIC that has reached none of so many is dead, or its whole rail is.
constexpr std::size_t most_peers = 10;
constexpr std::size_t most_far_peers = 64;
constexpr std::size_t nearest_neighbours = 4;

}  // namespace

void ReachChecks::check(const Link& link) {
  Measurement check = now_.workload.reach_check(link);
  check.finds_leaf = now_.may_share_a_leaf(link);
  now_.agenda.add(std::move(check));
}

bool ReachChecks::check_once(const Link& link, bool retest) {
  if (now_.flows.find(link) != nullptr || now_.flows.lost(link) || !tried_.insert(link.key()).second) return false;
  retest ? recheck(link) : check(link);
  return true;
}

// One dead path must not look like a dead NIC or link, so the flow that failed is tried again beside others.
void ReachChecks::recheck(const Link& link) {
  if (!rechecked_.insert(link.key()).second) return;
  Measurement check = now_.workload.reach_check(link);
  check.retest = true;
  const bool has_paths = now_.fabric.on_one_rail(link) && now_.fabric.settings.paths != 0 &&
                         (now_.flows.labelled(link.server) || now_.flows.labelled(link.client));
  if (has_paths)
    check.sweep.flow_count = flows_of_a_poor_link * (now_.diagnosis.routes.of(link) > Route::congested ? 8 : 1);
  check.finds_leaf = has_paths && now_.may_share_a_leaf(link);
  if (const judge::LinkRecord* known = now_.flows.find(link); has_paths && known != nullptr && known->failed())
    check.flows = now_.evidence.trials[known->last_failure].outcome.flows;
  check.flows.labels.resize(std::min<std::size_t>(check.flows.labels.size(), 1));
  now_.agenda.add(std::move(check));
}

// On one network any two NICs reach each other, so there a crosswise answer excuses nothing. The rail that
// answered shows that best, and with only two nodes any other does.
void ReachChecks::check_another_rail(PortId port, std::uint32_t rail) {
  const Fabric& fabric = now_.fabric;
  for (const bool any_rail : {false, true}) {
    for (const std::uint32_t index : now_.flows.links_of(port)) {
      for (const PortId peer : fabric.ports_of[fabric.node_of(now_.flows.links()[index].link.other(port))]) {
        if ((any_rail || fabric.ports[peer].rail == rail) && now_.flows.works(peer) &&
            fabric.may_share_network({peer, port}) && check_once({peer, port}, true))
          return;
      }
    }
  }
}

// Where several links between two nodes fail, the nodes may be cabled in another order.
void ReachChecks::check_crosswise(const std::vector<Link>& failed) {
  const Fabric& fabric = now_.fabric;
  for (const Link& link : failed) {
    if (fabric.transport_of(link.server) == Transport::srd || tried_.size() >= most_crosswise_checks) continue;
    PortId tried = no_port;
    for (const PortId client : fabric.ports_of[fabric.node_of(link.client)]) {
      const std::vector<std::uint32_t>& links = now_.flows.links_of(client);
      const bool missed_that_node = std::any_of(links.begin(), links.end(), [&](std::uint32_t index) {
        const judge::LinkRecord& record = now_.flows.links()[index];
        return record.planned && record.failed() &&
               fabric.node_of(record.link.other(client)) == fabric.node_of(link.server);
      });
      if (missed_that_node && fabric.may_share_network({link.server, client}) &&
          check_once({link.server, client}, true))
        tried = client;
    }
    if (tried == no_port) continue;
    for (const PortId end : {link.server, link.client}) check_another_rail(end, fabric.ports[tried].rail);
  }
}

// Gives whether it has found one that works. All near ones may be cut off together.
bool ReachChecks::check_a_far_peer(PortId port) {
  const std::vector<PortId>& rail = now_.fabric.rail_of(port).ports;
  const std::size_t opposite = now_.fabric.ports[port].place + rail.size() / 2;
  const std::size_t steps = std::min(rail.size(), most_far_peers);
  for (std::size_t step = 0; step < steps; ++step) {
    const PortId peer = rail[(opposite + step * rail.size() / steps) % rail.size()];
    if (peer != port && now_.flows.works(peer) && check_once({peer, port}, true)) return true;
  }
  return false;
}

// NICs that have reached nothing may only be cut off together, with a dead one between them.
void ReachChecks::check_silent_neighbours(PortId port) {
  std::size_t visited = 0;
  visit_rail_mates(now_.fabric, port, [&](PortId peer) {
    if (!now_.flows.works(peer) && !now_.flows.leaves().crosses({peer, port})) check_once({peer, port}, true);
    return ++visited == nearest_neighbours;
  });
}

// A NIC that has reached nothing must fail with two that work before it is blamed. Where none on its rail is known to
// work, it tries more of them; with only two nodes, its peer's other NICs.
void ReachChecks::check_other_peers(PortId port) {
  const Fabric& fabric = now_.fabric;
  const std::vector<std::uint32_t>& links = now_.flows.links_of(port);
  const auto has_a_working_peer = [&](auto link) {
    return now_.flows.works(now_.flows.links()[link].link.other(port));
  };
  if (std::cmp_greater_equal(std::count_if(links.begin(), links.end(), has_a_working_peer), most_peers)) return;
  check_silent_neighbours(port);
  std::size_t found = 0;
  visit_rail_mates(fabric, port, [&](PortId peer) {
    return now_.flows.works(peer) && check_once({peer, port}, true) && ++found == 2;
  });
  if (check_a_far_peer(port) || found > 0 || links.size() >= most_peers) return;
  visit_rail_mates(fabric, port, [&](PortId peer) {
    check_once({peer, port}, true);
    return ++found == most_peers - 2;
  });
  if (fabric.rail_of(port).ports.size() > 2) return;
  const PortId partner = now_.flows.links()[now_.flows.links_of(port).front()].link.other(port);
  for (const PortId peer : fabric.ports_of[fabric.node_of(partner)]) {
    if (now_.flows.works(peer) && fabric.may_share_network({peer, port})) check_once({peer, port}, true);
  }
}

// Most cells of a matrix are expected to fail on separate rails, and must cost only one time-out.
void ReachChecks::answer(const judge::Questions& questions) {
  const Fabric& fabric = now_.fabric;
  const auto is_free = [&](const Link& link) {
    return !now_.agenda.awaits(link.server, Engine::reach) && !now_.agenda.awaits(link.client, Engine::reach);
  };
  const bool has_other_peers = !fabric.coverage.across_rails && !fabric.single_node();
  std::vector<Link> failed;
  rechecked_.clear();
  explored_.resize(fabric.ports.size());
  for (const judge::Questions::OfLink& question : questions.links) {
    const Link link = now_.flows.links()[question.flow.path / 2].link;
    if (!is_free(link)) continue;
    if (question.needs_repeat) recheck(failed.emplace_back(link));
    for (const Link& other : has_other_peers ? links_beside(now_, link, explored_) : std::vector<Link>())
      check_once(other, true);
  }
  for (const judge::Questions::OfHalf& question : questions.halves) {
    const PortId port = judge::port_of(question.half);
    if (now_.agenda.awaits(port, Engine::reach)) continue;
    const bool has_met_all = now_.flows.links_of(port).size() + 1 >= fabric.rail_of(port).ports.size();
    for (const std::uint32_t index : now_.flows.links_of(port)) {
      const judge::LinkRecord& record = now_.flows.links()[index];
      // Dead paths that have been found since the last try call for one with more flows.
      const bool needs_more_flows = has_met_all && record.uses < 3 && !now_.diagnosis.routes.is_cut(record.link) &&
                                    now_.diagnosis.routes.of(record.link) > Route::congested;
      if ((record.planned || has_met_all) && record.failed() && (record.failures == 1 || needs_more_flows) &&
          fabric.on_one_rail(record.link))
        recheck(failed.emplace_back(record.link));
    }
    if (has_other_peers) check_other_peers(port);
  }
  if (has_other_peers) check_crosswise(failed);
}

// Each leaf meets the next, then the one after that, and so on for as long as there is room. Its NICs take turns.
void ReachChecks::check_leaf_pairs() {
  const judge::Leaves& leaves = now_.flows.leaves();
  for (std::size_t index = 0; index < leaves_checked_.size() && now_.fabric.coverage.several_peers; ++index) {
    const fabric::Rail& rail = now_.fabric.rails[index];
    if (leaves_checked_[index] || now_.agenda.awaits_on(rail, Engine::reach)) continue;
    leaves_checked_[index] = true;
    std::vector<std::vector<PortId>> working;
    for (const judge::LeafId leaf : leaves.of_rail(rail)) {
      std::vector<PortId> ports = leaves.ports(leaf);
      std::erase_if(ports, [&](PortId port) { return !now_.is_usable(port); });
      if (!ports.empty()) working.push_back(std::move(ports));
    }
    const std::size_t count = now_.diagnosis.recabled ? 0 : working.size();
    for (std::size_t away = 1; 2 * away <= count && (away == 1 || away * count <= most_leaf_pairs); ++away) {
      for (std::size_t one = 0; one < (2 * away == count ? away : count); ++one) {
        const auto nic_of = [&](std::size_t leaf) {
          return working[leaf % count][away % working[leaf % count].size()];
        };
        check_once({nic_of(one), nic_of(one + away)}, false);
      }
    }
  }
}

std::vector<Link> links_beside(const Situation& now, const Link& link, std::vector<std::uint8_t>& explored) {
  constexpr std::uint8_t most_explorations = 3;
  const judge::Leaves& leaves = now.flows.leaves();
  const Link ends{leaves.of(link.server), leaves.of(link.client)};
  if (!leaves.crosses(link) || std::min(explored[ends.server], explored[ends.client]) >= most_explorations) return {};
  std::vector<judge::LeafId> others = leaves.of_rail(now.fabric.rail_of(link.server));
  std::erase_if(others, [&](judge::LeafId leaf) { return leaf == ends.server || leaf == ends.client; });
  std::vector<Link> links;
  // Of the NICs that have not met, it prefers others than the link's own.
  const auto join = [&](judge::LeafId server_leaf, judge::LeafId client_leaf) {
    std::optional<std::pair<int, Link>> best;
    for (const PortId server : leaves.ports(server_leaf)) {
      for (const PortId client : leaves.ports(client_leaf)) {
        const int same_ends = (server == link.server ? 1 : 0) + (client == link.client ? 1 : 0);
        if ((best && best->first <= same_ends) || !now.is_usable(server) || !now.is_usable(client) ||
            now.flows.find({server, client}) != nullptr)
          continue;
        best = {same_ends, {server, client}};
      }
    }
    if (best) links.push_back(best->second);
  };
  join(ends.server, ends.client);
  const std::size_t turn = ends.server + explored[ends.server] + explored[ends.client];
  if (!others.empty())
    join(ends.server, others[turn % others.size()]), join(others[(turn + 1) % others.size()], ends.client);
  for (const judge::LeafId leaf : {ends.server, ends.client})
    explored[leaf] = std::min<int>(explored[leaf] + 1, most_explorations);
  return links;
}

}  // namespace rdma_probe::plan
