// Turns the explanation of the sweeps into conclusions, and into the questions that would settle the rest.

#include "base/statistics.hpp"
#include "judge/noise.hpp"
#include "judge/path_parts.hpp"

namespace rdma_probe::judge {
namespace {

using enum PathParts::Kind;

constexpr std::uint32_t retests_for_a_symptom = 6;

class PathReview {
 public:
  PathReview(Draft& draft, Symptom symptom, double queue_limit_us)
      : draft_(draft),
        fabric_(draft.fabric),
        leaves_(draft.flows.leaves()),
        parts_(draft, symptom, queue_limit_us),
        symptom_(symptom) {}

  void make() {
    for (const Suspect& suspect : parts_.explain()) review(suspect);
  }

 private:
  void mark(PartId id, Route route) {
    Routes& routes = draft_.diagnosis.routes;
    id.kind == nic       ? routes.mark_nic(id.index, route)
    : id.kind == uplinks ? routes.mark_uplinks(id.index, route)
                         : routes.mark_spines(id.index, route);
  }

  // The first retest repeats the poor flows. Later ones try the part, and its alternatives, with other peers.
  bool ask(const Suspect& suspect, bool needs_more) {
    const std::uint32_t retests = parts_.count_retests(suspect.part);
    const bool repeated = suspect.failed_retests + suspect.excused_retests > 0 ||
                          std::any_of(suspect.sources.begin(), suspect.sources.end(),
                                      [&](auto each) { return parts_.sweep_of(each).repeats; });
    // Retests for an earlier symptom must leave some for this one.
    const Link& link = parts_.sweep_of(suspect.example).link;
    const std::uint32_t most_retests =
        retests_for_a_symptom * (parts_.routes_before().of(link) >= Route::suspect ? 2 : 1);
    if (retests >= most_retests || (!needs_more && suspect.distinct)) return false;
    const auto sweep =
        static_cast<std::uint32_t>(&parts_.sweep_of(suspect.sources.back()) - draft_.flows.sweeps().all().data());
    const auto question = [&](PartId id, bool needs_new_peer) -> PathQuestion& {
      const Part part = id.kind == nic ? Part::nic : id.kind == uplinks ? Part::uplinks : Part::spine;
      return draft_.diagnosis.path_questions.emplace_back(
          PathQuestion{part, parts_.members_of(id).front(), sweep,
                       (repeated && suspect.sources.size() > 1) || retests > 2 ? retests : 0, needs_new_peer});
    };
    // Only a link that avoids the leaf can clear the spines.
    for (const PartId other :
         suspect.part.kind == uplinks && !needs_more ? suspect.alternatives : std::vector<PartId>()) {
      if (other.kind == spine && parts_.count_retests(other) < retests + most_retests)
        question(other, true).rivals = {suspect.part.index};
    }
    PathQuestion& own = question(suspect.part, !needs_more);
    for (const PartId other : suspect.alternatives) {
      if (other.kind == uplinks) own.rivals.push_back(other.index);
    }
    for (const PartId other : own.retests > 0 && !suspect.distinct && suspect.part.kind != spine
                                  ? suspect.alternatives
                                  : std::vector<PartId>()) {
      if (other.kind != spine && parts_.count_retests(other) < most_retests) question(other, true);
    }
    return true;
  }

  void review(const Suspect& suspect) {
    if (parts_.is_loss_at_a_port(suspect)) return;
    const bool congested = PathParts::is_congested(suspect);
    const bool located = suspect.distinct && suspect.part.kind == uplinks;
    const LeafId leaf = suspect.part.index;
    const auto is_cleared = [&](LeafId peer) { return parts_.did_well_without(peer, {uplinks, leaf}); };
    const Cables cables =
        suspect.proved && located ? find_cables(draft_, leaf, symptom_, parts_.suspect_leaves(), is_cleared) : Cables{};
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
      for (const PortId port : parts_.members_of(id)) members.insert(port);
    }
    made.members.assign(members.begin(), members.end());
    const Link& link = parts_.sweep_of(suspect.example).link;
    made.port = members.contains(link.client) ? link.client : link.server;
    made.peer = link.other(made.port);
    if (located && leaves_.is_named(made.port)) made.switches = {fabric_.leaf_of(made.port)};
    if (symptom_ == Symptom::stalled) made.cause = Cause::small_mtu;
    Cable whole;
    for (const std::uint32_t source : suspect.sources) {
      const bool alone = draft_.evidence.trials[parts_.sweep_of(source).trial].measurement.retest;
      const std::vector<FlowRef>& poor = parts_.poor_flows(source);
      if (alone || suspect.failed_retests == 0) whole.flows.insert(whole.flows.end(), poor.begin(), poor.end());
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
  PathParts parts_;
  Symptom symptom_;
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
