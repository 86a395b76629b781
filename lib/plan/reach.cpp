#include "plan/reach.hpp"

#include <algorithm>
#include <map>

#include "plan/reach_log.hpp"

namespace rdma_probe::plan {
namespace {

// Bounds the search for another cabling order when a whole fabric is dead.
constexpr std::size_t most_swaps = 100'000;
// Later than any phase of a ring.
constexpr std::uint32_t mending_phase = 3;

class ReachSearch {
 public:
  ReachSearch(RunState& run, const std::vector<Link>& proposed)
      : run_(run), fabric_(run.fabric), known_(run.reachability), proposed_(proposed), log_(run) {}

  std::vector<Link> settle() {
    log_.check(proposed_);
    std::vector<Link> again;
    for (const Link& link : proposed_) {
      if (known_.failed(link) && deserves_retry(link)) again.push_back(link);
    }
    if (fabric_.mode != Mode::matrix) {
      propose_swaps(again);
      propose_new_peers(2);
      again.insert(again.end(), swaps_.begin(), swaps_.end());
      again.insert(again.end(), new_peers_.begin(), new_peers_.end());
    }
    log_.check(again);
    if (fabric_.mode != Mode::matrix && !again.empty()) check_unexplained_orphans();

    std::vector<Link> links = working_links();
    judge_reach(run_, log_, proposed_, mispaired_);
    return links;
  }

 private:
  // Most cells of a matrix are expected to fail on separate rails, and must cost only one time-out.
  bool deserves_retry(const Link& link) const {
    return fabric_.mode != Mode::matrix || (fabric_.ports[link.server].rail == fabric_.ports[link.client].rail &&
                                            (log_.orphan(link.server) || log_.orphan(link.client)));
  }

  // Where two NICs fail each other, tries them against the others that failed between the same two nodes.
  void propose_swaps(const std::vector<Link>& failed) {
    std::map<std::pair<std::uint32_t, std::uint32_t>, std::vector<Link>> by_nodes;
    for (const Link& link : failed) {
      if (fabric_.transport_of(link.server) == Transport::srd || fabric_.single_node()) continue;
      by_nodes[{fabric_.node_of(link.server), fabric_.node_of(link.client)}].push_back(link);
    }
    for (const auto& entry : by_nodes) {
      for (const Link& link : entry.second) {
        for (const Link& other : entry.second) {
          const Link swap{link.server, other.client, link.round, link.phase};
          if (swap.client != link.client && swaps_.size() < most_swaps && may_share_network(fabric_, swap)) {
            swaps_.push_back(swap);
          }
        }
      }
    }
  }

  std::size_t working_rail_mates_missed(PortId port) const {
    const std::vector<PortId>& peers = log_.missed_peers(port);
    return std::count_if(peers.begin(), peers.end(), [&](PortId peer) {
      return known_.works(peer) && fabric_.ports[peer].rail == fabric_.ports[port].rail;
    });
  }

  // A NIC that reached nothing must fail against NICs that work before it is blamed. In a scan, one that has lost a
  // peer gets another.
  void propose_new_peers(std::size_t misses_needed) {
    for (const std::vector<PortId>& rail : fabric_.rails) {
      std::vector<PortId> working = rail;
      std::erase_if(working, [&](PortId port) { return !known_.works(port) || run_.ledger.lost(port); });
      std::size_t working_before = 0;
      std::size_t orphans_in_a_row = 0;
      for (const PortId port : rail) {
        const bool works = working_before < working.size() && working[working_before] == port;
        if (works && fabric_.mode == Mode::scan && known_.peers_of(port).size() < 2) {
          add_nearest(port, working, working_before, 0, 1);
        } else if (log_.orphan(port) && working_rail_mates_missed(port) < misses_needed) {
          if (rail.size() <= 2) add_other_rails(port);
          if (working.empty()) add_nearest(port, rail, fabric_.ports[port].place, 0, 2);
          add_nearest(port, working, working_before, orphans_in_a_row++, 2);
        }
        if (works) ++working_before, orphans_in_a_row = 0;
      }
    }
  }

  // Outwards from `centre`. A long run of dead NICs skips ahead, so as not to load the same two helpers.
  void add_nearest(PortId port, const std::vector<PortId>& candidates, std::size_t centre, std::size_t skip,
                   std::size_t wanted) {
    const std::size_t count = candidates.size();
    for (std::size_t step = 0; step < std::min<std::size_t>(count, 8) && wanted > 0; ++step) {
      const std::size_t away = (skip + (step + 1) / 2) % count;
      const Link link{candidates[(step % 2 == 0 ? centre + away : centre + count - away) % count], port, 0,
                      mending_phase};
      if (link.server == port || known_.reached(link) || known_.failed(link)) continue;
      new_peers_.push_back(link);
      --wanted;
    }
  }

  // With only two nodes, the peer's other NICs are the only witnesses.
  void add_other_rails(PortId port) {
    for (const PortId other : fabric_.ports_of[fabric_.node_of(log_.missed_peers(port).front())]) {
      const Link link{other, port, 0, mending_phase};
      if (known_.works(other) && !known_.failed(link) && may_share_network(fabric_, link)) new_peers_.push_back(link);
    }
  }

  // The second round may be the first to find anything that works on a rail.
  void check_unexplained_orphans() {
    const std::size_t tried = new_peers_.size();
    propose_new_peers(1);
    const auto is_needless = [&](const Link& link) {
      return !log_.orphan(link.client) || !known_.works(link.server) ||
             fabric_.ports[link.server].rail != fabric_.ports[link.client].rail;
    };
    new_peers_.erase(std::remove_if(new_peers_.begin() + tried, new_peers_.end(), is_needless), new_peers_.end());
    log_.check({new_peers_.begin() + tried, new_peers_.end()});
  }

  // Each NIC takes part in at most one swap per peer node.
  void adopt_swaps(std::vector<Link>& links) {
    std::unordered_set<std::uint64_t> needy;
    const auto towards = [&](PortId port, PortId peer) { return std::uint64_t{port} << 32 | fabric_.node_of(peer); };
    for (const Link& link : proposed_) {
      if (known_.failed(link)) needy.insert({towards(link.server, link.client), towards(link.client, link.server)});
    }
    for (const Link& swap : swaps_) {
      const auto ends = {towards(swap.server, swap.client), towards(swap.client, swap.server)};
      if (!known_.reached(swap) ||
          !std::all_of(ends.begin(), ends.end(), [&](auto end) { return needy.contains(end); })) {
        continue;
      }
      for (const std::uint64_t end : ends) needy.erase(end);
      links.push_back(swap);
    }
    for (const Link& link : proposed_) {
      if (known_.failed(link) && !needy.contains(towards(link.server, link.client)) &&
          !needy.contains(towards(link.client, link.server))) {
        mispaired_.insert(link.key());
        run_.remarks.note("Some nodes' NICs are cabled in another order than their peers', and were paired as cabled.");
      }
    }
  }

  std::vector<Link> working_links() {
    std::vector<Link> links = proposed_;
    std::erase_if(links, [&](const Link& link) { return !known_.reached(link); });
    if (!swaps_.empty()) adopt_swaps(links);
    if (fabric_.mode == Mode::scan) {
      std::vector<std::uint32_t> peers(fabric_.ports.size());
      for (const Link& link : links) ++peers[link.server], ++peers[link.client];
      std::unordered_set<std::uint64_t> adopted;
      for (const Link& link : new_peers_) {
        if (!known_.reached(link) || std::min(peers[link.server], peers[link.client]) >= 2) continue;
        if (fabric_.ports[link.server].rail != fabric_.ports[link.client].rail) continue;
        if (!adopted.insert(link.key()).second) continue;
        ++peers[link.server], ++peers[link.client];
        links.push_back(link);
      }
    }
    std::stable_sort(links.begin(), links.end(), runs_before);
    return links;
  }

  RunState& run_;
  const Fabric& fabric_;
  const Reachability& known_;
  const std::vector<Link>& proposed_;
  ReachLog log_;
  std::vector<Link> swaps_;
  std::vector<Link> new_peers_;
  std::unordered_set<std::uint64_t> mispaired_;
};

}  // namespace

bool may_share_network(const Fabric& fabric, const Link& link) {
  const Port& ours = fabric.ports[link.server];
  const Port& theirs = fabric.ports[link.client];
  if (!ours.live() || !theirs.live() || ours.nic().kind != theirs.nic().kind) return false;
  const std::vector<PortId>& rail = fabric.rails[ours.rail];
  const bool routed = fabric.ports[rail.front()].subnet != fabric.ports[rail.back()].subnet;
  return routed || ours.subnet == theirs.subnet;
}

std::vector<Link> settle_reachability(RunState& run, const std::vector<Link>& proposed) {
  return ReachSearch(run, proposed).settle();
}

}  // namespace rdma_probe::plan
