#include "judge/path_parts.hpp"

#include "judge/noise.hpp"

namespace rdma_probe::judge {
namespace {

// One flow in a thousand may meet one of a leaf's cables.
constexpr PartTraits some_flows{.rarity = 5, .least_hit_share = 1e-3};

}  // namespace

PathParts::PathParts(const Draft& draft, Symptom symptom, double queue_limit_us)
    : draft_(draft),
      fabric_(draft.fabric),
      leaves_(draft.flows.leaves()),
      sweeps_(draft.flows.sweeps().all()),
      routes_before_(draft.diagnosis.routes),
      symptom_(symptom),
      queue_limit_us_(queue_limit_us) {}

template <class Visit>
void PathParts::visit_parts(const Link& link, const Visit& visit) const {
  for (const PortId port : {link.server, link.client}) {
    if (leaves_.crosses(link)) visit(PartId{uplinks, leaves_.of(port)});
    if (!leaves_.crosses(link) || leaves_.ports(leaves_.of(port)).size() > 1) visit(PartId{nic, port});
  }
  if (leaves_.crosses(link)) visit(PartId{spine, fabric_.ports[link.server].rail});
}

// Flows through a congested leaf say nothing for or against the other parts on their way.
template <class Visit>
void PathParts::visit_shown_parts(const Link& link, const Visit& visit) const {
  const bool is_hidden = leaves_.crosses(link) &&
                         (congested_.contains(leaves_.of(link.server)) || congested_.contains(leaves_.of(link.client)));
  visit_parts(link, [&](PartId id) {
    if (!is_hidden || (id.kind == uplinks && congested_.contains(id.index))) visit(id);
  });
}

bool PathParts::meets(const Link& link, PartId part) const {
  bool met = false;
  visit_parts(link, [&](PartId each) { met |= each == part; });
  return met;
}

std::vector<PortId> PathParts::members_of(PartId id) const {
  return id.kind == nic       ? std::vector{id.index}
         : id.kind == uplinks ? leaves_.ports(id.index)
                              : fabric_.rails[id.index].ports;
}

bool PathParts::is_clean(const SweepResult& sweep) const {
  const auto has_it = [&](const SweptFlow& flow) {
    return flow.state == SweptFlow::State::poor && flow.symptom == symptom_;
  };
  return sweep.free_of[static_cast<std::size_t>(symptom_)] > 0 &&
         std::none_of(sweep.flows.begin(), sweep.flows.end(), has_it);
}

// Where all the flows of one NIC lose packets, the fault is not a path's, and is left to that NIC's measurements.
std::uint32_t PathParts::count_retests(PartId id, bool only_clearing) const {
  const bool is_one_nic = members_of(id).size() == 1;
  return std::count_if(sweeps_.begin(), sweeps_.end(), [&](const SweepResult& sweep) {
    const Measurement& made = draft_.evidence.trials[sweep.trial].measurement;
    return made.retest && made.purpose == Purpose::path && meets(sweep.link, id) &&
           (!only_clearing || is_clean(sweep) || (is_one_nic && sweep.loses_on_all_flows));
  });
}

// One sweep has too few bursts to show how often a leaf loses packets, which can silence or stall a flow too.
// What nearly all flows of a link suffer is a NIC's own loss, which shows in each of its sweeps.
void PathParts::pool_losses() {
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

double PathParts::most_surprise(const Link& link) {
  const auto chance = [&](PortId port) {
    const auto [sum, count] = silence_chances_[leaves_.of(port)];
    return std::max(sum / (count + 1), own_silence_chances_[port]);
  };
  return surprise_of(std::max(chance(link.server), chance(link.client)));
}

// Flows that got past the peer's dead cable have all avoided its spine, and so one of this leaf's cables.
bool PathParts::tries_every_spine(const SweepResult& sweep, LeafId leaf) const {
  return sweep.poor_count == 0 || routes_before_.from_leaf(end_outside(sweep.link, leaf)) < Route::suspect;
}

// A flow that waits in a queue is poor whatever its rate, since its uplink may be as full as the others. Where
// several do, other traffic may explain any flow of the sweep. So may our own, until it is retested alone.
void PathParts::accuse(const SweepResult& sweep, Search& search) {
  constexpr double queue_surprise = 3;
  if (sweep.poor_count == 0 && (symptom_ != Symptom::degraded || sweep.longest_delay_us <= queue_limit_us_)) return;
  const Trial& trial = draft_.evidence.trials[sweep.trial];
  const std::vector<FlowResult>& results = trial.outcome.flow_results;
  const auto waits = [&](const FlowResult& flow) {
    return queueing_us(flow.delay_us.value_or(0), flow.bursts.empty() ? 0 : flow.bursts.back().gbps) > queue_limit_us_;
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

std::vector<Suspect> PathParts::search_once() {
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

bool PathParts::set_congestion_aside(const std::vector<Suspect>& suspects) {
  const std::size_t before = congested_.size();
  for (const Suspect& each : suspects) {
    if (each.part.kind == uplinks && each.distinct && is_congested(each) && each.rival == Cause::congested)
      congested_.insert(each.part.index);
  }
  return congested_.size() > before;
}

// Our own traffic can slow a flow, but cannot stop it.
bool PathParts::has_failed_alone(const Suspect& suspect) const {
  return std::any_of(suspect.sources.begin(), suspect.sources.end(), [&](std::uint32_t source) {
    const Trial& trial = draft_.evidence.trials[sweep_of(source).trial];
    return trial.measurement.retest && !trial.had_company;
  });
}

// RDMA counts losses for a whole port, which cannot show that one NIC loses them on some flows only.
bool PathParts::is_loss_at_a_port(const Suspect& suspect) const {
  return suspect.part.kind == nic && !fabric_.tcp && symptom_ == Symptom::degraded &&
         loses_packets(draft_.evidence.trials[sweep_of(suspect.example).trial].outcome);
}

// A retest has flows enough to meet any bad cable, so a few that do not outweigh one that was unlucky.
bool PathParts::clear_by_retests(const std::vector<Suspect>& suspects) {
  const std::size_t before = cleared_.size();
  for (const Suspect& each : suspects) {
    if (is_loss_at_a_port(each)
            ? draft_.flows.ran_without_loss(each.part.index)
            : !each.proved && each.excused_retests == 0 && count_retests(each.part, true) > 2 * each.failed_retests + 1)
      cleared_.insert(each.part);
  }
  return cleared_.size() > before;
}

// A first sweep has so few flows that it may miss a bad cable, so it counts only with all others to the same leaf.
bool PathParts::did_well_without(LeafId leaf, PartId other) const {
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
bool PathParts::spares_some_peer(const Suspect& suspect) const {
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
void PathParts::doubt_with_few_peers(Suspect& suspect) const {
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

std::vector<Suspect> PathParts::explain() {
  // RDMA soon sends a lost first packet again.
  if (symptom_ == Symptom::stalled || (symptom_ == Symptom::silent && fabric_.tcp)) pool_losses();
  std::vector<Suspect> suspects = search_once();
  // What a cleared part has explained may be another's.
  while (set_congestion_aside(suspects) || clear_by_retests(suspects)) suspects = search_once();
  if (suspects.empty()) return {};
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
  return suspects;
}

}  // namespace rdma_probe::judge
