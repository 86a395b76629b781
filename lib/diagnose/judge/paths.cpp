// A fault that follows the flow is a path's. It spoils some of the flows of one NIC, of one leaf, or of all leaves.

#include <map>

#include "base/statistics.hpp"
#include "judge/cables.hpp"
#include "judge/noise.hpp"

namespace rdma_probe::judge {
namespace {

enum PathPart : std::uint8_t { nic, uplinks, spine };

constexpr std::uint32_t retests_for_a_symptom = 6;
// One flow in a thousand may meet one of a leaf's cables.
constexpr PartTraits some_flows{.rarity = 5, .least_hit_share = 1e-3};

class PathReview {
 public:
  PathReview(Draft& draft, Symptom symptom, double queue_limit_us)
      : draft_(draft),
        fabric_(draft.fabric),
        leaves_(draft.flows.leaves()),
        sweeps_(draft.flows.sweeps().all()),
        symptom_(symptom),
        queue_limit_us_(queue_limit_us) {}

  void make() {
    // RDMA soon sends a lost first packet again.
    if (symptom_ == Symptom::stalled || (symptom_ == Symptom::silent && fabric_.tcp)) pool_losses();
    routes_before_ = draft_.diagnosis.routes;
    std::vector<Suspect> suspects = explain();
    // What a cleared part has explained may be another's.
    while (set_congestion_aside(suspects) || clear_by_retests(suspects)) suspects = explain();
    if (suspects.empty()) return;
    suspect_leaves_.resize(fabric_.ports.size());
    for (const Suspect& suspect : suspects) {
      if (suspect.part.kind == uplinks) suspect_leaves_[suspect.part.index] = true;
    }
    for (Suspect& suspect : suspects) {
      // Other traffic that showed in most retests may have gone unseen in the rest.
      suspect.proved &= symptom_ != Symptom::degraded ||
                        (suspect.failed_retests >= suspect.excused_retests && has_failed_alone(suspect));
      doubt_with_few_peers(suspect);
    }
    for (const Suspect& suspect : suspects) {
      for (const PartId other : suspect.distinct ? std::vector<PartId>() : suspect.alternatives) {
        if (other.kind == uplinks) suspect_leaves_[other.index] = true;
      }
    }
    for (const Suspect& suspect : suspects) review(suspect);
  }

 private:
  std::vector<Suspect> explain() {
    Search search = draft_.search();
    poor_.clear();
    queued_good_.clear();
    for (const SweepResult& sweep : sweeps_) accuse(sweep, search);
    if (poor_.empty()) return {};
    for (const SweepResult& sweep : sweeps_) {
      const double count = std::max(sweep.free_of[static_cast<std::size_t>(symptom_)] - queued_good_[&sweep], 0);
      visit_shown_parts(sweep.link, [&](PartId id) {
        if (id.kind != uplinks || tries_every_spine(sweep, id.index))
          search.add_good(id, count, sweep.repeats && is_clean(sweep));
      });
    }
    return search.explain();
  }

  // Our own traffic can slow a flow, but cannot stop it.
  bool has_failed_alone(const Suspect& suspect) const {
    return std::any_of(suspect.sources.begin(), suspect.sources.end(), [&](std::uint32_t source) {
      return draft_.evidence.trials[sweep_of(source).trial].measurement.retest && !sweep_of(source).had_company;
    });
  }

  // RDMA counts losses for a whole port, which cannot show that one NIC loses them on some flows only.
  bool is_loss_at_a_port(const Suspect& suspect) const {
    return suspect.part.kind == nic && !fabric_.tcp && symptom_ == Symptom::degraded &&
           loses_packets(draft_.evidence.trials[sweep_of(suspect.example).trial].outcome);
  }

  // A retest has flows enough to meet any bad cable, so a few that do not outweigh one that was unlucky.
  bool clear_by_retests(const std::vector<Suspect>& suspects) {
    const std::size_t before = cleared_.size();
    for (const Suspect& each : suspects) {
      if (is_loss_at_a_port(each)
              ? draft_.flows.ran_without_loss(each.part.index)
              : !each.proved && !each.rival && count_retests(each.part, true) > 2 * each.failed_retests + 1)
        cleared_.insert(each.part);
    }
    return cleared_.size() > before;
  }

  template <class Visit>
  void visit_parts(const Link& link, const Visit& visit) const {
    for (const PortId port : {link.server, link.client}) {
      if (leaves_.crosses(link)) visit(PartId{uplinks, leaves_.of(port)});
      if (!leaves_.crosses(link) || leaves_.ports(leaves_.of(port)).size() > 1) visit(PartId{nic, port});
    }
    if (leaves_.crosses(link)) visit(PartId{spine, fabric_.ports[link.server].rail});
  }

  PortId end_outside(const Link& link, LeafId leaf) const {
    return leaves_.of(link.server) == leaf ? link.client : link.server;
  }
  bool meets(const Link& link, PartId part) const {
    bool met = false;
    visit_parts(link, [&](PartId each) { met |= each == part; });
    return met;
  }

  static bool is_congested(const Suspect& suspect) {
    return !suspect.proved && suspect.excused_retests > suspect.failed_retests;
  }
  bool set_congestion_aside(const std::vector<Suspect>& suspects) {
    const std::size_t before = congested_.size();
    for (const Suspect& each : suspects) {
      if (each.part.kind == uplinks && each.distinct && is_congested(each) && each.rival == Cause::congested)
        congested_.insert(each.part.index);
    }
    return congested_.size() > before;
  }
  // Flows through a congested leaf say nothing for or against the other parts on their way.
  template <class Visit>
  void visit_shown_parts(const Link& link, const Visit& visit) const {
    const bool is_hidden = leaves_.crosses(link) && (congested_.contains(leaves_.of(link.server)) ||
                                                     congested_.contains(leaves_.of(link.client)));
    visit_parts(link, [&](PartId id) {
      if (!is_hidden || (id.kind == uplinks && congested_.contains(id.index))) visit(id);
    });
  }

  // One sweep has too few bursts to show how often a leaf loses packets, which can silence or stall a flow too.
  // What nearly all flows of a link suffer is a NIC's own loss, which shows in each of its sweeps.
  void pool_losses() {
    for (const SweepResult& sweep : sweeps_) {
      if (sweep.loaded_count == 0) continue;
      for (const PortId port : {sweep.link.server, sweep.link.client}) {
        double& own = own_silence_chances_.try_emplace(port, 1).first->second;
        own = std::min(own, sweep.silence_chance);
        if (!sweep.tells_flows_apart || !leaves_.crosses(sweep.link)) continue;
        auto& [sum, count] = silence_chances_[leaves_.of(port)];
        sum += sweep.silence_chance * sweep.loaded_count, count += sweep.loaded_count;
      }
    }
  }
  double most_surprise(const Link& link) {
    const auto chance = [&](PortId port) {
      const auto [sum, count] = silence_chances_[leaves_.of(port)];
      return std::max(sum / (count + 1), own_silence_chances_[port]);
    };
    return surprise_of(std::max(chance(link.server), chance(link.client)));
  }

  // Flows that got past the peer's dead cable have all avoided its spine, and so one of this leaf's cables.
  bool tries_every_spine(const SweepResult& sweep, LeafId leaf) const {
    return sweep.poor_count == 0 || routes_before_.from_leaf(end_outside(sweep.link, leaf)) < Route::suspect;
  }

  // A flow that waits in a queue is poor whatever its rate, since its uplink may be as full as the others. Where
  // several do, other traffic may explain any flow of the sweep. So may our own, until it is retested alone.
  void accuse(const SweepResult& sweep, Search& search) {
    constexpr double queue_surprise = 3;
    if (sweep.poor_count == 0 && (symptom_ != Symptom::degraded || sweep.longest_delay_us <= queue_limit_us_)) return;
    const Trial& trial = draft_.evidence.trials[sweep.trial];
    const std::vector<FlowResult>& results = trial.outcome.flow_results;
    const auto waits = [&](const FlowResult& flow) {
      return queueing_us(flow.delay_us.value_or(0), flow.bursts.empty() ? 0 : flow.bursts.back().gbps) >
             queue_limit_us_;
    };
    const auto waiting = std::count_if(results.begin(), results.end(), waits);
    const bool congested = waiting > 1 && 8 * waiting >= sweep.loaded_count;
    const bool retest = trial.measurement.retest && trial.measurement.purpose == Purpose::path;
    const bool crowded = !retest && symptom_ != Symptom::silent && leaves_.is_crowded(sweep.link);
    const bool excused =
        crowded || (congested && (symptom_ == Symptom::degraded || sweep.longest_delay_us > long_queue_us));
    const auto source = static_cast<std::uint32_t>(poor_.size());
    Observation seen{.source = source, .attempt = sweep.trial, .count = 0, .retest = retest};
    if (excused) seen.rival = Cause::congested;
    if (sweep.busy && symptom_ != Symptom::silent) seen.rival = Cause::busy;
    std::vector<FlowRef> poor;
    for (std::size_t index = 0; index < results.size(); ++index) {
      const SweptFlow& flow = sweep.flows[index];
      const bool is_poor = flow.state == SweptFlow::State::poor;
      const bool queued =
          symptom_ == Symptom::degraded && congested && waits(results[index]) && leaves_.crosses(sweep.link);
      if (!queued && !(is_poor && flow.symptom == symptom_)) continue;
      queued_good_[&sweep] += is_poor ? 0 : 1;
      seen.surprise += queued ? std::max<double>(flow.surprise, queue_surprise)
                              : std::min<double>(flow.surprise, most_surprise(sweep.link));
      ++seen.count;
      poor.push_back({&sweep, static_cast<std::uint16_t>(index)});
    }
    if (poor.empty()) return;
    poor_.push_back(std::move(poor));
    search.add_poor(seen);
    visit_shown_parts(sweep.link, [&](PartId id) {
      PartTraits traits = some_flows;
      // Between leaves, a NIC's own bond is the rarer cause. Two leaves show nothing of a spine.
      if (id.kind == nic && leaves_.crosses(sweep.link)) traits.rarity += 3;
      if (cleared_.contains(id) || (id.kind == nic && excused && leaves_.crosses(sweep.link))) return;
      if (id.kind == spine) traits.least_members = 3;
      for (const PortId port : {sweep.link.server, sweep.link.client}) search.crosses(id, traits, leaves_.of(port));
    });
  }

  const SweepResult& sweep_of(std::uint32_t source) const { return *poor_[source].front().sweep; }
  std::vector<PortId> members_of(PartId id) const {
    return id.kind == nic       ? std::vector{id.index}
           : id.kind == uplinks ? leaves_.ports(id.index)
                                : fabric_.rails[id.index].ports;
  }
  void mark(PartId id, Route route) {
    Routes& routes = draft_.diagnosis.routes;
    id.kind == nic       ? routes.mark_nic(id.index, route)
    : id.kind == uplinks ? routes.mark_uplinks(id.index, route)
                         : routes.mark_spines(id.index, route);
  }
  bool is_clean(const SweepResult& sweep) const {
    const auto has_it = [&](const SweptFlow& flow) {
      return flow.state == SweptFlow::State::poor && flow.symptom == symptom_;
    };
    return sweep.free_of[static_cast<std::size_t>(symptom_)] > 0 &&
           std::none_of(sweep.flows.begin(), sweep.flows.end(), has_it);
  }
  std::uint32_t count_retests(PartId id, bool only_clean = false) const {
    std::uint32_t count = 0;
    for (const SweepResult& sweep : sweeps_) {
      const Measurement& made = draft_.evidence.trials[sweep.trial].measurement;
      if (made.retest && made.purpose == Purpose::path && (!only_clean || is_clean(sweep)) && meets(sweep.link, id))
        ++count;
    }
    return count;
  }

  // A first sweep has so few flows that it may miss a bad cable, so it counts only with all others to the same leaf.
  bool did_well_without(LeafId leaf, PartId other) const {
    std::map<LeafId, bool> all_clean;
    for (const SweepResult& sweep : sweeps_) {
      if (!meets(sweep.link, {uplinks, leaf}) || meets(sweep.link, other)) continue;
      const bool clean = tries_every_spine(sweep, leaf) && is_clean(sweep);
      if (clean && draft_.evidence.trials[sweep.trial].measurement.retest) return true;
      all_clean.try_emplace(leaves_.of(end_outside(sweep.link, leaf)), true).first->second &= clean;
    }
    return std::any_of(all_clean.begin(), all_clean.end(), [](const auto& entry) { return entry.second; });
  }

  // A leaf's bad cable meets its flows to every peer, so retests that found none must be within luck of the others.
  bool spares_some_peer(const Suspect& suspect) const {
    const auto symptom = static_cast<std::size_t>(symptom_);
    const auto is_retest = [&](const SweepResult& sweep) {
      return draft_.evidence.trials[sweep.trial].measurement.retest && !sweep.repeats;
    };
    double poor = 0;
    double beside_poor = 0;
    for (const std::uint32_t source : suspect.sources) {
      if (!is_retest(sweep_of(source))) continue;
      poor += static_cast<double>(poor_[source].size());
      beside_poor += sweep_of(source).free_of[symptom];
    }
    double clean = 0;
    for (const SweepResult& sweep : sweeps_) {
      if (is_retest(sweep) && is_clean(sweep) && tries_every_spine(sweep, suspect.part.index) &&
          meets(sweep.link, suspect.part))
        clean += sweep.free_of[symptom];
    }
    return poor > 0 && is_beyond_luck(clean * poor / (poor + beside_poor), 1, draft_.evidence.policy);
  }

  // How many of a part's flows are poor differs from peer to peer, so that alone does not tell it from the one or two
  // leaves with which it has done badly. One of those must have done well with another. Other suspects do not count.
  // A NIC is told from its own leaf only by a neighbour that does well through the same uplinks.
  void doubt_with_few_peers(Suspect& suspect) const {
    const LeafId own = suspect.part.kind == nic ? leaves_.of(suspect.part.index) : suspect.part.index;
    std::set<LeafId> all_peers;
    for (const std::uint32_t source : suspect.sources)
      all_peers.insert(leaves_.of(end_outside(sweep_of(source).link, own)));
    std::set<LeafId> peers = all_peers;
    std::erase_if(peers, [&](LeafId each) { return suspect_leaves_[each]; });
    const auto is_cleared = [&](LeafId peer) { return did_well_without(peer, {uplinks, own}); };
    if (!suspect.distinct || suspect.part.kind == spine || all_peers.contains(own)) return;
    const bool stands_out =
        suspect.part.kind == uplinks
            ? (peers.size() > 2 || std::any_of(peers.begin(), peers.end(), is_cleared)) && !spares_some_peer(suspect)
            : peers.size() > 1 && did_well_without(own, suspect.part);
    if (stands_out) return;
    suspect.distinct = false;
    suspect.alternatives.clear();
    for (const LeafId peer : peers.empty() ? all_peers : peers) suspect.alternatives.push_back({uplinks, peer});
    if (suspect.part.kind == nic) suspect.alternatives.push_back({uplinks, own});
  }

  // The first retest repeats the poor flows. Later ones try the part, and its alternatives, with other peers.
  bool ask(const Suspect& suspect, bool needs_more) {
    const std::uint32_t retests = count_retests(suspect.part);
    const bool repeated =
        suspect.failed_retests + suspect.excused_retests > 0 ||
        std::any_of(suspect.sources.begin(), suspect.sources.end(), [&](auto each) { return sweep_of(each).repeats; });
    // Retests for an earlier symptom must leave some for this one.
    const Link& link = sweep_of(suspect.example).link;
    const std::uint32_t most_retests = retests_for_a_symptom * (routes_before_.of(link) >= Route::suspect ? 2 : 1);
    if (retests >= most_retests || (!needs_more && suspect.distinct)) return false;
    const auto sweep = static_cast<std::uint32_t>(&sweep_of(suspect.sources.back()) - sweeps_.data());
    const auto question = [&](PartId id, bool needs_new_peer) -> PathQuestion& {
      const Part part = id.kind == nic ? Part::nic : id.kind == uplinks ? Part::uplinks : Part::spine;
      return draft_.diagnosis.path_questions.emplace_back(
          PathQuestion{part, members_of(id).front(), sweep,
                       (repeated && suspect.sources.size() > 1) || retests > 2 ? retests : 0, needs_new_peer});
    };
    // Only a link that avoids the leaf can clear the spines.
    for (const PartId other :
         suspect.part.kind == uplinks && !needs_more ? suspect.alternatives : std::vector<PartId>()) {
      if (other.kind == spine && count_retests(other) < retests + most_retests)
        question(other, true).rivals = {suspect.part.index};
    }
    PathQuestion& own = question(suspect.part, !needs_more);
    for (const PartId other : suspect.alternatives) {
      if (other.kind == uplinks) own.rivals.push_back(other.index);
    }
    for (const PartId other : own.retests > 0 && !suspect.distinct && suspect.part.kind != spine
                                  ? suspect.alternatives
                                  : std::vector<PartId>()) {
      if (other.kind != spine && count_retests(other) < most_retests) question(other, true);
    }
    return true;
  }

  void review(const Suspect& suspect) {
    if (is_loss_at_a_port(suspect)) return;
    const bool congested = is_congested(suspect);
    const bool located = suspect.distinct && suspect.part.kind == uplinks;
    const LeafId leaf = suspect.part.index;
    const auto is_cleared = [&](LeafId peer) { return did_well_without(peer, {uplinks, leaf}); };
    const Cables cables =
        suspect.proved && located ? find_cables(draft_, leaf, symptom_, suspect_leaves_, is_cleared) : Cables{};
    const bool asks = ask(suspect, !congested && (!suspect.proved || cables.more_traces_would_help));
    const Route route = congested                                       ? Route::congested
                        : suspect.proved && (suspect.distinct || !asks) ? Route::bad
                        : asks                                          ? Route::suspect
                                                                        : Route::doubtful;

    Conclusion made{.part = suspect.part.kind == spine && suspect.distinct ? Part::spine : Part::path,
                    .failed_retests = suspect.failed_retests,
                    .peer_good = suspect.distinct};
    std::set<PortId> members;
    std::vector<PartId> parts = suspect.distinct ? std::vector<PartId>() : suspect.alternatives;
    parts.push_back(suspect.part);
    for (const PartId id : parts) {
      if (congested ? suspect.rival != Cause::busy : suspect.proved || draft_.evidence.answered_questions)
        mark(id, route);
      for (const PortId port : members_of(id)) members.insert(port);
    }
    made.members.assign(members.begin(), members.end());
    const Link& link = sweep_of(suspect.example).link;
    made.port = members.contains(link.client) ? link.client : link.server;
    made.peer = link.other(made.port);
    if (located && leaves_.is_named(made.port)) made.switches = {fabric_.leaf_of(made.port)};
    if (symptom_ == Symptom::stalled) made.cause = Cause::small_mtu;
    Cable whole;
    for (const std::uint32_t source : suspect.sources) {
      const bool alone = draft_.evidence.trials[sweep_of(source).trial].measurement.retest;
      if (alone || suspect.failed_retests == 0)
        whole.flows.insert(whole.flows.end(), poor_[source].begin(), poor_[source].end());
    }
    made.shortfall = shortfall_of(draft_, whole.flows, symptom_);
    if (suspect.proved) {
      for (const Cable& cable : cables.found.empty() ? std::vector{whole} : cables.found) name(made, cable);
    } else if (congested || !suspect.rival) {
      const bool is_excused = congested && (suspect.is_excused() || suspect.rival == Cause::busy);
      made.severity = is_excused ? Severity::warning : Severity::untested;
      made.cause = congested ? suspect.rival.value_or(Cause::congested) : Cause::unconfirmed;
      // A NIC's doubtful flows need no word once it is named.
      (suspect.part.kind == nic && !congested ? draft_.doubts : draft_.diagnosis.conclusions)
          .push_back(std::move(made));
    }
  }

  // Where nothing has shown two neighbours to be on different leaves, their like faults are taken for one.
  void name(Conclusion made, const Cable& cable) {
    made.shortfall = shortfall_of(draft_, cable.flows, symptom_);
    made.hops = cable.hops;
    made.direction = cable.direction;
    made.last_router = cable.last_router;
    draft_.has_lossy_path |= made.shortfall->metric == Metric::loss;
    for (Conclusion& known : draft_.diagnosis.conclusions) {
      if (known.part != Part::path || known.cause != made.cause || known.severity != Severity::fault ||
          !known.switches.empty() || known.shortfall.value_or(Shortfall{}).metric != made.shortfall->metric ||
          !known.peer_good || !made.peer_good)
        continue;
      const Link ends{known.members.back(), made.members.front()};
      const LinkRecord* between = draft_.flows.find(ends);
      const bool may_share_a_leaf = leaves_.crosses(ends) &&
                                    fabric_.ports[ends.server].place + 1 == fabric_.ports[ends.client].place &&
                                    (between == nullptr || !between->on_two_leaves);
      if (!may_share_a_leaf || (known.hops != made.hops && !known.hops.empty() && !made.hops.empty())) continue;
      known.members.insert(known.members.end(), made.members.begin(), made.members.end());
      if (known.hops.empty()) known.hops = made.hops;
      return;
    }
    draft_.add(std::move(made));
  }

  Draft& draft_;
  const Fabric& fabric_;
  const Leaves& leaves_;
  const std::vector<SweepResult>& sweeps_;
  Symptom symptom_;
  double queue_limit_us_;
  std::vector<std::vector<FlowRef>> poor_;                    // per sweep that has any
  std::map<const SweepResult*, int> queued_good_;             // flows that did well, but are poor for their queue
  std::map<LeafId, std::pair<double, int>> silence_chances_;  // their sum and count
  std::map<PortId, double> own_silence_chances_;
  std::set<PartId> cleared_;
  std::set<LeafId> congested_;
  std::vector<bool> suspect_leaves_;
  Routes routes_before_;  // by the earlier symptoms
};

// That costs TCP little, but RoCE could not pass there.
void warn_of_smaller_packets(Draft& draft) {
  std::map<std::uint32_t, Conclusion> by_rail;
  for (const SweepResult& sweep : draft.fabric.tcp ? draft.flows.sweeps().all() : std::vector<SweepResult>()) {
    const Link& link = sweep.link;
    for (const FlowResult& flow : draft.evidence.trials[sweep.trial].outcome.flow_results) {
      if (!flow.path_mtu_bytes || flow.path_mtu_bytes >= draft.fabric.ports[link.server].nic().mtu_bytes) continue;
      const Shortfall mtu{sweep.trial, Metric::reach, Yardstick::peers, static_cast<double>(*flow.path_mtu_bytes)};
      const Conclusion first{Severity::warning, Part::path, Cause::small_mtu, link.client, link.server, {}, mtu};
      std::vector<PortId>& members =
          by_rail.try_emplace(draft.fabric.ports[link.server].rail, first).first->second.members;
      members.insert(members.end(), {link.server, link.client});
      break;
    }
  }
  for (auto& entry : by_rail) draft.add(std::move(entry.second));
}

}  // namespace

void explain_paths(Draft& draft) {
  std::vector<double> delays_us;
  for (const SweepResult& sweep : draft.flows.sweeps().all()) {
    if (sweep.usual_delay_us > 0) delays_us.push_back(sweep.usual_delay_us);
  }
  const double limit_us = queue_limit_us(draft.fabric, quantile(delays_us, 0.25));
  for (const Symptom symptom : all_symptoms) PathReview(draft, symptom, limit_us).make();
  warn_of_smaller_packets(draft);
}

}  // namespace rdma_probe::judge
