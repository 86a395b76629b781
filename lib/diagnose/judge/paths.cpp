// A fault that follows the flow is a path's. It lies behind the NICs that meet it with peers who otherwise do not.

#include <set>

#include "judge/hops.hpp"
#include "judge/steps.hpp"
#include "node/counters.hpp"

namespace rdma_probe::judge {
namespace {

// Our own flows collide now and then, so until a bad path is known only the worst few suspects of a rail are retested.
constexpr std::size_t first_suspects = 8;
// A link is clean once so many of its suspects, the worst first, have come to nothing.
constexpr std::size_t most_suspects_of_a_link = 2;
constexpr std::uint32_t most_retests_of_a_link = 16;

struct LinkStanding {
  Link link;
  const SweptLink* swept = nullptr;
  std::vector<FlowRef> bad;
  std::optional<FlowRef> next;  // the suspect to retest
  std::size_t dismissed = 0;    // suspects that came to nothing

  bool clean() const { return bad.empty() && !next && swept->loaded_flows > 1; }
};

LinkStanding standing_of(const Sweeps& sweeps, const SweptLink& swept) {
  LinkStanding standing{swept.groups.front().link, &swept};
  const auto rank = [](const FlowRef& ref) { return std::pair(ref.flow->retests == 0, ref.flow->first_share); };
  for (const FlowGroup& group : swept.groups) {
    const bool has_controls = std::any_of(group.flows.begin(), group.flows.end(),
                                          [](const SweptFlow& flow) { return flow.state <= FlowState::good; });
    for (const SweptFlow& flow : group.flows) {
      const FlowRef ref{&group, &flow};
      if (sweeps.is_bad(group, flow)) {
        standing.bad.push_back(ref);
      } else if (flow.state != FlowState::suspect) {
        standing.dismissed += flow.retests > 0 ? 1 : 0;
      } else if (has_controls && (!standing.next || rank(ref) < rank(*standing.next))) {
        standing.next = ref;
      }
    }
  }
  const bool settled = !standing.bad.empty() || standing.dismissed >= most_suspects_of_a_link;
  if (settled || swept.retests >= most_retests_of_a_link) standing.next.reset();
  return standing;
}

class RailPaths {
 public:
  RailPaths(Draft& draft, std::uint32_t rail, std::vector<LinkStanding> links)
      : draft_(draft),
        fabric_(draft.fabric),
        sweeps_(draft.flows.sweeps()),
        rail_(rail),
        links_(std::move(links)),
        questions_(draft.diagnosis.path_questions) {}

  void review() {
    if (!sweeps_.has_bad_path(rail_)) return ask_about_first_suspects();
    draft_.doubtful_rails[rail_] = true;
    locate();
    for (const LinkStanding& each : links_) {
      const bool explained = behind_.contains(each.link.server) || behind_.contains(each.link.client);
      if (each.next && !explained && !draft_.flows.lost(each.link)) questions_.retests.push_back(*each.next);
    }
    conclude();
  }

 private:
  void ask_about_first_suspects() {
    std::size_t dismissed = 0;
    for (const LinkStanding& each : links_) dismissed += each.dismissed;
    std::vector<FlowRef> suspects;
    for (const LinkStanding& each : links_) {
      if (!each.next || draft_.flows.lost(each.link)) continue;
      // Where batch after batch comes to nothing the fabric is just busy, which cannot stop a flow.
      const std::size_t batches = each.next->flow->first_share == 0 ? 5 : 2;
      if (dismissed < batches * first_suspects || each.next->flow->retests > 0 || each.swept->late)
        suspects.push_back(*each.next);
    }
    if (suspects.empty()) return;
    draft_.doubtful_rails[rail_] = true;
    std::stable_sort(suspects.begin(), suspects.end(), [](const FlowRef& a, const FlowRef& b) {
      return std::pair(a.flow->chance, a.flow->first_share) < std::pair(b.flow->chance, b.flow->first_share);
    });
    suspects.resize(std::min(suspects.size(), first_suspects));
    if (suspects.front().flow->ever_loaded && sweeps_.is_beyond_luck(*suspects.front().flow)) {
      questions_.lone_retests.push_back(suspects.front());
    } else {
      questions_.retests.insert(questions_.retests.end(), suspects.begin(), suspects.end());
    }
  }

  // A witness has had only good flows with its distant peer. Two bad links with witnesses, and no more good ones, put
  // a NIC behind the fault.
  void locate() {
    std::set<PortId> witnesses;
    for (const LinkStanding& each : links_) {
      for (const PortId port : {each.link.server, each.link.client}) {
        if (each.clean() && fabric_.distant_link(port).key() == each.link.key()) witnesses.insert(port);
      }
    }
    std::map<PortId, std::array<std::size_t, 3>> counts;  // of bad, clean and other links with witnesses
    for (const LinkStanding& each : links_) {
      for (const PortId port : {each.link.server, each.link.client}) {
        if (witnesses.contains(each.link.other(port))) ++counts[port][!each.bad.empty() ? 0 : each.clean() ? 1 : 2];
      }
    }
    const std::size_t needed = std::min<std::size_t>(2, witnesses.size());
    const auto place = [&](PortId port, std::size_t clean_enough) {
      const auto [bad, clean, other] = counts[port];
      const std::size_t all = bad + clean + other;
      if (bad >= needed && bad > clean) return behind_.insert(port).second;
      if ((bad > 0 || clean < clean_enough) && all <= needed)
        questions_.unlocated.insert(questions_.unlocated.end(), std::max<std::size_t>(needed - all, 1), port);
      return false;
    };
    const std::vector<PortId>& ports = fabric_.rails[rail_].ports;
    for (const PortId port : ports) {
      if (!witnesses.empty() && !witnesses.contains(port) && draft_.flows.works(port)) place(port, 1);
    }
    // A NIC's few flows can all miss one of many uplinks. Its neighbours in the job may be on the same unknown leaf.
    for (std::vector<PortId> found(behind_.begin(), behind_.end()); witnesses.size() > 2 && !found.empty();) {
      const fabric::Port& port = fabric_.ports[found.back()];
      found.pop_back();
      for (const std::uint32_t beside : {port.place - 1, port.place + 1}) {
        if (beside >= ports.size() || fabric_.leaf_of(ports[beside]) != 0 || !witnesses.contains(ports[beside]))
          continue;
        if (place(ports[beside], 2)) found.push_back(ports[beside]);
      }
    }
    std::erase_if(witnesses, [&](PortId port) { return behind_.contains(port); });
    questions_.witnesses.insert(questions_.witnesses.end(), witnesses.begin(), witnesses.end());
  }

  void conclude() {
    std::map<fabric::SwitchId, std::vector<PortId>> by_leaf;
    for (const PortId port : behind_) by_leaf[fabric_.leaf_of(port)].push_back(port);
    for (auto& [leaf, ports] : by_leaf) {
      std::vector<PortId> on_leaf = fabric_.rails[rail_].ports;
      std::erase_if(on_leaf, [&, leaf = leaf](PortId port) { return fabric_.leaf_of(port) != leaf; });
      // One NIC among several has a bad path of its own, such as a member of its bond.
      const bool whole_leaf = leaf != 0 && (ports.size() > 1 || on_leaf.size() == 1);
      Conclusion& added = add_fault(whole_leaf ? on_leaf : ports);
      added.peer_good = true;
      if (whole_leaf) added.switches = {leaf};
    }
    if (!behind_.empty()) return;
    std::set<PortId> ends;
    for (const LinkStanding& each : links_) {
      if (!each.bad.empty()) ends.insert({each.link.server, each.link.client});
    }
    if (!ends.empty()) add_fault({ends.begin(), ends.end()});
  }

  Conclusion& add_fault(const std::vector<PortId>& members) {
    for (const PortId port : members) draft_.crosses_bad_path[port] = true;
    const std::set<PortId> inside(members.begin(), members.end());
    std::vector<FlowRef> flows;
    for (const LinkStanding& each : links_) {
      if (inside.contains(each.link.server) || inside.contains(each.link.client))
        flows.insert(flows.end(), each.bad.begin(), each.bad.end());
    }
    const FlowRef example = *std::min_element(flows.begin(), flows.end(), [](const FlowRef& a, const FlowRef& b) {
      return std::pair(!a.flow->proved, a.flow->chance) < std::pair(!b.flow->proved, b.flow->chance);
    });
    const Link& link = example.group->link;
    const PortId port = inside.contains(link.client) ? link.client : link.server;
    Conclusion added{Severity::fault,  Part::path, Cause::shortfall,           port,
                     link.other(port), {},         shortfall_of(*example.flow)};
    if (example.flow->ever_opened && !example.flow->ever_loaded) added.cause = Cause::small_mtu;
    added.failed_retests = example.flow->retests;
    added.members = members;
    added.hops = hops_of(flows, !example.flow->ever_opened);
    return draft_.add(std::move(added));
  }

  // The score is a share of what the other flows reached, or of the packets.
  Shortfall shortfall_of(const SweptFlow& flow) const {
    if (!flow.ever_loaded) return {flow.last_retest};
    const Outcome& outcome = draft_.evidence.trials[flow.last_retest].outcome;
    const Policy& policy = draft_.evidence.policy;
    double best_gbps = 0;
    double packets = 0;
    double resent = 0;
    for (const Burst& burst : outcome.flow_results.front().bursts) {
      best_gbps = std::max(best_gbps, burst.gbps);
      packets += burst.packets;
      resent += burst.resent_packets;
    }
    const double share = best_gbps / std::max(reference_gbps(outcome), 1e-9);
    // A slow cable is slow every time, and its queue may overflow a little. An RDMA NIC counts losses only for its
    // port.
    const bool port_lost = draft_.evidence.trials[flow.last_retest].measurement.transport != Transport::tcp &&
                           node::loss_events(outcome.client.counters) + node::loss_events(outcome.server.counters) > 0;
    const bool lossy = share >= policy.noisy_share || port_lost ||
                       resent > policy.excess_factor * policy.loss_allowance_share * packets;
    if (lossy) return {flow.last_retest, Metric::loss, Yardstick::peers, 1, resent / std::max(packets, 1.0)};
    return {flow.last_retest, Metric::bandwidth, Yardstick::peers, std::max(share, 1e-3), 1};
  }

  std::vector<std::string> hops_of(const std::vector<FlowRef>& flows, bool dead) const {
    const std::vector<Trial>& trials = draft_.evidence.trials;
    std::vector<const FlowResult*> bad;
    std::vector<const FlowResult*> good;
    for (const FlowRef& ref : flows) {
      const std::vector<FlowResult>& results = trials[ref.flow->last_retest].outcome.flow_results;
      bad.push_back(&results.front());
      for (const SweptFlow& other : ref.group->flows) {
        for (const FlowResult& result : results) {
          if (result.label == other.label && other.state == FlowState::good) good.push_back(&result);
        }
      }
    }
    return dead ? last_hops(bad, good) : shared_hops(bad, good);
  }

  Draft& draft_;
  const Fabric& fabric_;
  const Sweeps& sweeps_;
  std::uint32_t rail_;
  std::vector<LinkStanding> links_;
  PathQuestions& questions_;
  std::set<PortId> behind_;
};

}  // namespace

void review_paths(Draft& draft) {
  const Sweeps& sweeps = draft.flows.sweeps();
  std::map<std::uint32_t, std::vector<LinkStanding>> by_rail;
  for (const auto& [key, swept] : sweeps.links()) {
    if (swept.groups.empty()) continue;
    by_rail[draft.fabric.ports[swept.groups.front().link.server].rail].push_back(standing_of(sweeps, swept));
  }
  for (auto& [rail, links] : by_rail) RailPaths(draft, rail, std::move(links)).review();
}

void excuse_unproved_flows(const Draft& draft, std::vector<Flow>& flows) {
  if (std::find(draft.doubtful_rails.begin(), draft.doubtful_rails.end(), true) == draft.doubtful_rails.end()) return;
  const auto doubtful = [&](HalfId half) { return draft.doubtful_rails[draft.fabric.ports[port_of(half)].rail]; };
  for (Flow& flow : flows) {
    if (!doubtful(flow.from) && !doubtful(flow.to)) continue;
    const Trial& trial = draft.evidence.trials[flow.trial];
    const std::size_t labels = trial.outcome.flows.labels.size();
    const bool tried_many = trial.measurement.is_check() && labels > 1;
    flow.path_in_doubt = labels > 0 && !tried_many &&
                         !draft.flows.sweeps().on_good_flows(trial, draft.fabric.link_of(trial.measurement));
  }
}

void review_distant_links(Draft& draft) {
  const std::vector<Conclusion>& all = draft.diagnosis.conclusions;
  const bool faulty = std::any_of(all.begin(), all.end(), [](auto& each) { return each.severity == Severity::fault; });
  std::map<std::uint32_t, Conclusion> small_mtus;
  for (const auto& [key, swept] : draft.flows.sweeps().links()) {
    if (swept.sweeps == 0) continue;
    const Trial& trial = draft.evidence.trials[swept.last_sweep];
    const Link link = draft.fabric.link_of(trial.measurement);
    if (!draft.good(link.server) || !draft.good(link.client)) continue;
    if (swept.dead_sweeps > 1 && swept.groups.empty() && !faulty) {
      draft
          .add({Severity::fault,
                Part::link,
                Cause::shortfall,
                link.client,
                link.server,
                {},
                Shortfall{swept.last_sweep}})
          .peer_good = true;
    }
    const auto peer_mtu = draft.fabric.ports[link.server].nic().mtu_bytes;
    for (const FlowResult& flow : trial.outcome.flow_results) {
      if (!flow.path_mtu_bytes || flow.path_mtu_bytes >= peer_mtu) continue;
      const Shortfall mtu{swept.last_sweep, Metric::reach, Yardstick::peers, static_cast<double>(*flow.path_mtu_bytes)};
      const Conclusion first{Severity::warning, Part::path, Cause::small_mtu, link.client, link.server, {}, mtu};
      std::vector<PortId>& members =
          small_mtus.try_emplace(draft.fabric.ports[link.server].rail, first).first->second.members;
      members.insert(members.end(), {link.server, link.client});
      break;
    }
  }
  for (auto& entry : small_mtus) draft.add(std::move(entry.second));
}

}  // namespace rdma_probe::judge
