// Turns the explanation of one series into conclusions, and into the questions that would settle the rest.

#include <set>

#include "judge/parts.hpp"

namespace rdma_probe::judge {
namespace {

// With two, both links might be bad.
constexpr std::size_t peers_to_be_sure = 3;

// Other traffic may stop, so a suspect with a rival gets a few more tries. It gets all of them while most are
// undisturbed.
bool is_hidden_by_a_rival(std::uint32_t excused_retests, std::uint32_t failed_retests) {
  return excused_retests >= std::max(3U, failed_retests);
}

// Results soon after each other say little more than one, so retests come ever further apart.
double next_due_s(double first_s, double last_s, const Policy& policy) {
  return last_s + std::clamp((last_s - first_s) / 2, 0.0, policy.dip_length_s / 8);
}

class SeriesReview {
 public:
  SeriesReview(Draft& draft, const Grades& grades, Questions& questions)
      : draft_(draft),
        fabric_(draft.fabric),
        policy_(draft.evidence.policy),
        grades_(grades),
        parts_(draft, grades),
        questions_(questions),
        routes_before_(draft.diagnosis.routes) {}

  void make() {
    const std::vector<Suspect> suspects = parts_.explain();
    for (const Suspect& suspect : suspects) {
      const Part part = SeriesParts::part_of(suspect.part);
      const bool of_links =
          part == Part::link || part == Part::leaf_pair || part == Part::uplinks || part == Part::core;
      of_links ? review_links(suspect, part) : review_nics(suspect, part);
    }
    for (const Suspect& suspect : like_their_peers_) name_links_of(suspect);
    review_unproved_halves();
    warn_of_what_has_passed();
    for (auto& [half, question] : asked_) questions_.halves.push_back(question);
    if (!questions_.halves.empty() || !questions_.links.empty()) add_what_retests_need();
  }

 private:
  const Flow& flow_of(std::uint32_t source) const { return grades_.flows[source]; }
  bool is_reach() const { return grades_.series.metric == Metric::reach; }

  // The user's bound needs no proof, so that a saved report can be held to one. A run still retests first.
  bool misses_bound(const Suspect& suspect) const {
    const Flow& flow = flow_of(suspect.example);
    return grades_.baselines.shortfall(flow).yardstick == Yardstick::bound && flow.score > 0 && !suspect.rival &&
           !suspect.has_good_results && !draft_.evidence.interrupted && !draft_.flows.lost(grades_.link_of(flow));
  }
  bool is_named(const Suspect& suspect) const { return suspect.proved || misses_bound(suspect); }
  bool needs_proof(const Suspect& suspect) const {
    return !suspect.proved && !(misses_bound(suspect) && suspect.failed_retests >= 2) &&
           !is_hidden_by_a_rival(suspect.excused_retests, suspect.failed_retests) &&
           suspect.failed_retests + suspect.excused_retests <
               policy_.max_retests * std::max<double>(suspect.members.size(), 1);
  }

  Conclusion conclusion_of(Part part, const Flow& flow, HalfId half, std::uint32_t failed_retests) const {
    Conclusion made{.part = part,
                    .port = port_of(half),
                    .peer = port_of(flow.other(half)),
                    .shortfall = grades_.baselines.shortfall(flow),
                    .failed_retests = failed_retests};
    const bool has_direction = part == Part::nic || part == Part::node || part == Part::link;
    if (grades_.series.directed && has_direction && made.port != made.peer)
      made.direction = receives(half) ? Direction::receive : Direction::send;
    made.peer_good = part == Part::link ? grades_.ends_are_good(flow) : grades_.is_witness(flow.other(half), half);
    return made;
  }

  // A part's two directions are one conclusion, and so is a switch that fails alike on several rails.
  void conclude(Conclusion made, bool is_doubt = false) {
    std::vector<Conclusion>& all = is_doubt ? draft_.doubts : draft_.diagnosis.conclusions;
    const bool by_switch = !made.switches.empty();
    const std::uint64_t place = made.part == Part::link   ? Link{made.port, made.peer}.key()
                                : made.part == Part::node ? fabric_.node_of(made.port)
                                : by_switch               ? std::uint64_t{made.switches.front()} << 32 |
                                                  (made.part == Part::leaf_pair ? made.switches.back() : 0)
                                            : made.port;
    const auto [entry, is_new] =
        concluded_.try_emplace({is_doubt, made.part, made.cause, by_switch, place}, all.size());
    if (is_doubt) {
      all.push_back(std::move(made));
    } else {
      draft_.name(std::move(made));
    }
    if (is_new) return;
    Conclusion& first = all[entry->second];
    const Conclusion& second = all.back();
    if (first.direction && (first.port != second.port ? first.part == Part::link : first.direction != second.direction))
      first.direction = Direction::both;
    std::set<PortId> members(first.members.begin(), first.members.end());
    members.insert(second.members.begin(), second.members.end());
    first.members.assign(members.begin(), members.end());
    all.pop_back();
  }

  void ask(HalfId half, bool needs_new_peer, PortId avoided = no_port) {
    const HalfRecord& record = grades_.poor_halves().at(half);
    if (record.retests >= policy_.max_retests || is_hidden_by_a_rival(record.excused_retests, record.failed_retests) ||
        draft_.flows.lost(port_of(half)))
      return;
    const auto entry = asked_.try_emplace(half, Questions::OfHalf{half, record.retests, 0, true}).first;
    entry->second.wants_new_peer |= needs_new_peer || avoided != no_port || record.rival.has_value();
    if (avoided != no_port) entry->second.avoided = avoided;
    if (needs_new_peer) return;
    entry->second.needs_new_peer = false;
    entry->second.due_s = next_due_s(record.first_s, record.last_s, policy_);
  }

  // Each NIC of a set must do badly with a good peer, or where there is none with some new ones, since two good NICs
  // may be among them.
  void ask_about_nics(const Suspect& suspect, const std::set<HalfId>& halves) {
    const bool failed = flow_of(suspect.example).score == 0;
    std::size_t room = needs_proof(suspect) ? 2 : 0;
    std::vector<HalfId> in_turn(halves.begin(), halves.end());
    std::stable_sort(in_turn.begin(), in_turn.end(), [&](HalfId a, HalfId b) {
      return grades_.poor_halves().at(a).retests < grades_.poor_halves().at(b).retests;
    });
    for (const HalfId half : in_turn) {
      const HalfRecord& record = grades_.poor_halves().at(half);
      const bool open =
          halves.size() == 1
              ? !suspect.distinct || (is_reach() ? draft_.flows.links_of(port_of(half)).size()
                                                 : draft_.flows.peer_count(port_of(half))) < peers_to_be_sure
              : !record.met_witness && record.retests < (suspect.has_good_results ? 4
                                                         : failed                 ? 1
                                                                                  : 3);
      if (room > 0) --room, ask(half, false);
      if (open && !suspect.rival) ask(half, true);
    }
  }

  // Then that NIC may be bad, and the others of the set may have had one dip each.
  bool retests_share_a_nic(const Suspect& suspect) const {
    std::map<PortId, std::size_t> retests;
    std::size_t all = 0;
    for (const std::uint32_t source : suspect.sources) {
      const Flow& flow = flow_of(source);
      if (!flow.retest || grades_.rival_of(flow)) continue;
      ++all;
      for (const PortId port : std::set{port_of(flow.from), port_of(flow.to)}) ++retests[port];
    }
    return std::any_of(retests.begin(), retests.end(), [&](auto& each) { return each.second == all; });
  }

  void review_nics(Suspect suspect, Part part) {
    const Flow& best = flow_of(suspect.example);
    if (part != Part::nic && best.score > 0 && retests_share_a_nic(suspect)) suspect.proved = false;
    const HalfId half = parts_.lies_within(best.from, suspect.part) ? best.from : best.to;
    // A load with two peers makes a poor example, since it has no one peer.
    const auto own = grades_.poor_halves().find(half);
    const Flow& example = best.from == best.to && own != grades_.poor_halves().end() ? *own->second.example : best;
    const auto larger = within_a_named_set_.find(port_of(half));
    if (larger != within_a_named_set_.end() && larger->second != part) return;
    std::set<HalfId> halves;
    for (const PortId port : suspect.members) {
      for (const HalfId each : {2 * port, 2 * port + 1}) {
        if (grades_.poor_halves().contains(each) && parts_.lies_within(each, suspect.part)) halves.insert(each);
      }
    }
    ask_about_nics(suspect, halves);
    if (part != Part::nic || suspect.proved) settled_.insert(halves.begin(), halves.end());
    Conclusion made = conclusion_of(part, example, half, suspect.failed_retests);
    if (part != Part::nic) made.members = suspect.members;
    if (part == Part::leaf) made.switches = {fabric_.leaf_of(made.port)};

    if (is_named(suspect) && grades_.baselines.is_like_its_own_rail(example))
      return warn_of_uneven_rail(example, halves);
    const bool has_record = part == Part::nic && own != grades_.poor_halves().end();
    // With two nodes, the other may be slow on all its NICs.
    const bool peer_explains_it = parts_.are_of_two_nodes() && has_record && example.score > 0 &&
                                  !own->second.met_witness && !parts_.trained_low(made.port);
    // Where no second good peer was sought, a NIC that never did well is far likelier than its link to the first.
    suspect.distinct |= !draft_.evidence.answered_questions && has_record && own->second.met_witness &&
                        !suspect.has_good_results && draft_.flows.links_of(made.port).size() > 1;
    if (is_named(suspect) && ((suspect.distinct && !peer_explains_it) || part == Part::rail || part == Part::fabric ||
                              made.port == made.peer)) {
      for (const PortId port : made.members) within_a_named_set_.try_emplace(port, part);
      return conclude(std::move(made));
    }
    if (is_named(suspect)) return like_their_peers_.push_back(suspect);
    if (suspect.has_good_results) return;
    if (suspect.failed_retests + suspect.excused_retests > 0) keep_open(suspect, halves);
    if (part != Part::nic) doubt_nics(std::move(made), suspect, halves);
  }

  // A suspect that was poor again is not cleared by a few packets that got through, and neither is a NIC that would
  // explain as much.
  void keep_open(const Suspect& suspect, const std::set<HalfId>& halves) {
    still_suspect_.insert(halves.begin(), halves.end());
    for (const PartId other : suspect.distinct ? std::vector<PartId>() : suspect.alternatives) {
      if (SeriesParts::part_of(other) == Part::nic && grades_.good_counts()[other.index] < 1)
        still_suspect_.insert(other.index);
    }
  }

  void doubt_nics(Conclusion made, const Suspect& suspect, const std::set<HalfId>& halves) {
    if (made.part != Part::rail && made.part != Part::fabric)
      return void(doubted_.insert(halves.begin(), halves.end()));
    made.severity = Severity::untested;
    made.cause = suspect.rival.value_or(Cause::unconfirmed);
    conclude(std::move(made), true);
  }

  // Where nothing tells a NIC from its peer, what is certain is that their link is bad. This comes last, since either
  // may be named for its other direction.
  void name_links_of(const Suspect& suspect) {
    for (const std::uint32_t source : suspect.sources) {
      const Flow& flow = flow_of(source);
      const Flow& example = flow.path == flow_of(suspect.example).path ? flow_of(suspect.example) : flow;
      if (draft_.is_accounted_for(port_of(flow.from)) || draft_.is_accounted_for(port_of(flow.to))) continue;
      if (flow.from == flow.to || grades_.rival_of(flow) ||
          (!fabric_.on_one_rail(grades_.link_of(flow)) && &example != &flow_of(suspect.example)))
        continue;
      conclude(conclusion_of(Part::link, example, example.from, suspect.failed_retests));
    }
  }

  // Without a line rate the difference may be by design, so it is no fault. Neither is that rail proved good.
  void warn_of_uneven_rail(const Flow& example, const std::set<HalfId>& halves) {
    settled_.insert(halves.begin(), halves.end());
    settled_.insert({example.from, example.to});
    if (!uneven_rails_.insert(fabric_.ports[port_of(example.from)].rail).second) return;
    Conclusion made = conclusion_of(Part::fabric, example, example.from, 0);
    made.severity = Severity::untested;
    made.cause = Cause::uneven_rails;
    made.peer = grades_.baselines.of(port_of(example.from), 0).borrowed_from;
    draft_.add(std::move(made));
  }

  // The dips of two NICs may follow each other, and look like their link's. So between two of its failures each must do
  // well with another peer. Gives the trial after which the link must still fail, or none while that is being asked.
  std::optional<std::uint32_t> check_ends(const Suspect& link) {
    const auto first = std::find_if(link.sources.begin(), link.sources.end(),
                                    [&](auto source) { return grades_.ends_were_good(flow_of(source)); });
    if (first == link.sources.end()) return UINT32_MAX;
    const Flow& failure = flow_of(*first);
    std::optional<std::uint32_t> latest = 0;
    for (const HalfId half : {failure.from, failure.to}) {
      const std::vector<std::uint32_t>& good = grades_.poor_halves().at(half).good_retests;
      const auto next = std::upper_bound(good.begin(), good.end(), failure.trial);
      if (next == good.end()) ask(half, false, port_of(failure.other(half))), latest.reset();
      if (latest) latest = std::max(*latest, *next);
    }
    return latest;
  }

  void review_links(Suspect suspect, Part part) {
    const Flow& example = flow_of(suspect.example);
    const Link link = grades_.link_of(example);
    if (draft_.is_accounted_for(link.server) || draft_.is_accounted_for(link.client) || draft_.flows.lost(link)) return;
    // Where other faults account for the rest of a switch's links, one link does not show that the switch is bad.
    const auto is_on_that_link = [&](std::uint32_t source) { return flow_of(source).path / 2 == example.path / 2; };
    if (std::all_of(suspect.sources.begin(), suspect.sources.end(), is_on_that_link)) part = Part::link;
    const std::uint32_t retests = suspect.failed_retests + suspect.excused_retests;
    const bool may_be_dips = part == Part::link && suspect.proved && grades_.series.metric == Metric::bandwidth &&
                             example.score > 0 && grades_.ends_are_good(example);
    const std::optional<std::uint32_t> must_fail_after = may_be_dips ? check_ends(suspect) : 0;
    suspect.proved &= must_fail_after && flow_of(suspect.sources.back()).trial >= must_fail_after;
    // An end that has never done well is retested with all its peers, which the link's own retests would crowd out.
    const bool awaits_its_ends = retests > 0 && example.score > 0 && !grades_.ends_are_good(example);
    const bool repeat = must_fail_after && !awaits_its_ends && needs_proof(suspect) &&
                        (is_reach() || routes_before_.of(link) == Route::clear);
    if (repeat || (suspect.proved && (part == Part::link || !suspect.distinct))) {
      const Flow& asked = flow_of(suspect.sources[retests * 7 % suspect.sources.size()]);
      const HalfRecord& from = grades_.poor_halves().at(asked.from);
      const HalfRecord& to = grades_.poor_halves().at(asked.to);
      const double due_s = next_due_s(std::min(from.first_s, to.first_s), std::max(from.last_s, to.last_s), policy_);
      questions_.links.push_back({asked, retests, due_s, repeat});
    }
    for (const PartId other :
         suspect.failed_retests > 0 && !suspect.distinct ? suspect.alternatives : std::vector<PartId>()) {
      if (SeriesParts::part_of(other) == Part::nic && grades_.poor_halves().contains(other.index))
        ask(other.index, true);
    }
    for (const std::uint32_t source : suspect.sources) suspect_links_.insert(flow_of(source).path / 2);
    Conclusion made = conclusion_of(part, example, example.from, suspect.failed_retests);
    if (part != Part::link) place_switch(suspect, made);
    if (is_named(suspect)) return conclude(std::move(made));
    if (!grades_.ends_are_good(example) || (grades_.series.metric == Metric::loss && suspect.failed_retests == 0))
      return;
    made.cause = suspect.rival.value_or(suspect.has_good_results ? Cause::transient : Cause::unconfirmed);
    const bool is_open = made.cause == Cause::unconfirmed || (suspect.rival && !suspect.is_excused());
    made.severity = is_open ? Severity::untested : Severity::warning;
    conclude(std::move(made), true);
  }

  // Its members are the NICs that a job would have to avoid. Where every link between the leaves is only slow, the
  // fabric may be built so.
  void place_switch(const Suspect& suspect, Conclusion& made) const {
    const Leaves& leaves = draft_.flows.leaves();
    const Flow& example = flow_of(suspect.example);
    std::set<std::uint32_t> links;
    for (const std::uint32_t source : suspect.sources) links.insert(flow_of(source).path / 2);
    made.link_count = links.size();
    if (made.part == Part::core) {
      const std::vector<fabric::SwitchId> below = fabric_.uplinks_of({made.port, made.peer});
      if (!below.empty()) made.switches = {fabric_.switches.parent(below.back()).value_or(below.back())};
      made.members = fabric_.rail_of(made.port).ports;
      const Shortfall shortfall = grades_.baselines.shortfall(example);
      if (shortfall.metric == Metric::bandwidth && shortfall.score > 0 && shortfall.yardstick == Yardstick::peers)
        made.severity = Severity::warning;
      return;
    }
    const auto size_of = [&](PortId port) { return leaves.ports(leaves.of(port)).size(); };
    const auto [above, inside] = made.part == Part::uplinks ? parts_.place_of_uplinks(suspect.part, example)
                                                            : std::pair(fabric::SwitchId{0}, made.port);
    const bool at_the_peer = made.part == Part::uplinks ? leaves.of(inside) != leaves.of(made.port)
                                                        : size_of(made.peer) < size_of(made.port);
    if (at_the_peer) std::swap(made.port, made.peer);
    made.members = leaves.ports(leaves.of(made.port));
    if (made.part == Part::leaf_pair) made.far_members = leaves.ports(leaves.of(made.peer));
    if (!leaves.is_named(made.port)) return;
    made.switches = {made.part == Part::uplinks ? above : fabric_.leaf_of(made.port)};
    if (made.part == Part::leaf_pair) made.switches.push_back(fabric_.leaf_of(made.peer));
    for (const PartId other : suspect.distinct ? std::vector<PartId>() : suspect.alternatives) {
      if (made.part == Part::uplinks && SeriesParts::part_of(other) == Part::uplinks)
        made.switches.push_back(parts_.place_of_uplinks(other, example).first);
    }
  }

  // Whatever explains its poor results, a NIC is good only once it has had a good one.
  void review_unproved_halves() {
    std::vector<HalfId> unproved;
    for (const auto& entry : grades_.poor_halves()) {
      const bool is_open = !grades_.is_good(entry.first) || still_suspect_.contains(entry.first);
      if (is_open && !draft_.is_accounted_for(port_of(entry.first))) unproved.push_back(entry.first);
    }
    std::sort(unproved.begin(), unproved.end());
    for (const HalfId half : unproved) {
      const HalfRecord& record = grades_.poor_halves().at(half);
      const Flow& example = *record.example;
      draft_.diagnosis.statuses[port_of(half)] = NicStatus::unknown;
      const bool explained = grades_.took_a_bad_route(example) || draft_.is_accounted_for(port_of(example.other(half)));
      if (!settled_.contains(half)) ask(half, explained && is_reach());
      if (explained || (settled_.contains(half) && !doubted_.contains(half)) || draft_.flows.lost(port_of(half)))
        continue;
      Conclusion made = conclusion_of(Part::nic, example, half, record.failed_retests);
      made.severity = Severity::untested;
      made.cause = record.all_excused || record.excused_retests > 0 ? record.rival.value_or(Cause::unconfirmed)
                                                                    : Cause::unconfirmed;
      conclude(std::move(made), true);
    }
  }

  void warn_of_what_has_passed() {
    std::set<std::uint32_t> warned;
    std::vector<Conclusion> warnings;
    for (const Flow* flow :
         grades_.series.metric == Metric::bandwidth || is_reach() ? grades_.poor() : std::vector<const Flow*>()) {
      const bool recovered = !flow->retest && !grades_.passes_as_link(*flow) && grades_.has_good_result(flow->path);
      if (!recovered || !grades_.ends_are_good(*flow) || grades_.baselines.of(*flow).too_low() ||
          suspect_links_.contains(flow->path / 2) ||
          draft_.diagnosis.routes.of(grades_.link_of(*flow)) > Route::congested || !warned.insert(flow->path).second)
        continue;
      Conclusion made = conclusion_of(Part::link, *flow, flow->from, 0);
      made.severity = Severity::warning;
      made.cause = grades_.rival_of(*flow).value_or(Cause::transient);
      warnings.push_back(std::move(made));
    }
    // So many at once were held back by each other, as by their hosts' memory.
    const auto transient =
        std::count_if(warnings.begin(), warnings.end(), [](auto& each) { return each.cause == Cause::transient; });
    const bool together =
        !is_reach() && transient > 2 && 4 * static_cast<std::size_t>(transient) >= fabric_.ports.size();
    if (together && grades_.baselines.warnings().empty()) {
      const Shortfall first = warnings.front().shortfall.value_or(Shortfall{});
      draft_.add({Severity::warning, Part::fabric, Cause::held_back, warnings.front().port}).shortfall =
          Shortfall{first.trial, first.metric, Yardstick::peers, first.expected, first.score};
    }
    for (Conclusion& each : warnings) {
      if (!together || each.cause != Cause::transient) conclude(std::move(each), true);
    }
  }

  // Good links that are measured beside the suspects give the retests their baseline, and show how noisy they are. A
  // breakdown needs neither. Within a leaf they cannot get in the way of a retest that needs its uplinks.
  void add_what_retests_need() {
    questions_.standing = grades_.standing();
    for (const fabric::PeerGroup& group : fabric_.peer_groups) {
      const Baseline& baseline = grades_.baselines.of(group.example, 0);
      const double limit = grades_.nic_limit({.from = 2 * group.example});
      questions_.expected.push_back(std::max({baseline.typical, baseline.line_gbps, baseline.floor}));
      questions_.limits.push_back(std::max(limit * baseline.typical, baseline.floor));
    }
    std::set<std::uint32_t> groups;
    for (const auto& question : questions_.halves) {
      if (grades_.standing()[question.half] > 0) groups.insert(fabric_.ports[port_of(question.half)].peer_group);
    }
    for (const auto& question : questions_.links) {
      if (question.flow.score > 0 && question.needs_repeat)
        groups.insert(fabric_.ports[port_of(question.flow.from)].peer_group);
    }
    const auto is_plain = [&](HalfId half) {
      return !grades_.poor_halves().contains(half) && !grades_.poor_halves().contains(half ^ 1) &&
             !draft_.flows.lost(port_of(half));
    };
    // The stride is a prime, so that each look takes other links, from all over the fabric.
    const std::size_t count = grades_.flows.size();
    for (const bool strict : {true, false}) {
      for (std::size_t step = 0; step < count && !groups.empty(); ++step) {
        const Flow& flow = grades_.flows[(step + std::size_t{draft_.evidence.rounds} * 613) * 7919 % count];
        const bool plain =
            is_plain(flow.from) && is_plain(flow.to) && !draft_.flows.leaves().crosses(grades_.link_of(flow));
        if (flow.accuses && grades_.passes(flow) && (plain || !strict) &&
            groups.erase(fabric_.ports[port_of(flow.from)].peer_group) > 0)
          questions_.controls.push_back(flow);
      }
    }
  }

  Draft& draft_;
  const Fabric& fabric_;
  const Policy& policy_;
  const Grades& grades_;
  SeriesParts parts_;
  Questions& questions_;
  const Routes routes_before_;  // this series named anything
  std::map<HalfId, Questions::OfHalf> asked_;
  std::map<std::tuple<bool, Part, Cause, bool, std::uint64_t>, std::size_t> concluded_;
  std::map<PortId, Part> within_a_named_set_;
  std::vector<Suspect> like_their_peers_;
  std::set<HalfId> settled_;  // a set of NICs that it is in asks the questions
  std::set<HalfId> doubted_;  // but that set is no more than a doubt about each
  std::set<HalfId> still_suspect_;
  std::set<std::uint32_t> suspect_links_;
  std::set<std::uint32_t> uneven_rails_;
};

}  // namespace

void explain_series(Draft& draft, std::size_t series, const std::vector<Flow>& flows, bool compared, double bound) {
  const Grades grades(draft, draft.flows.series()[series], flows, compared, bound);
  for (const Conclusion& warning : grades.baselines.warnings()) draft.add(warning);
  Questions questions{.series = series, .outliers = grades.baselines.outliers()};
  if (!grades.poor().empty()) {
    const std::vector<bool> before = draft.diagnosis.accounted_for;
    SeriesReview(draft, grades, questions).make();
    // A NIC needs only one finding, so what earlier series had left open about it no longer matters.
    const auto is_settled = [&](const Questions::OfHalf& each) {
      return draft.diagnosis.accounted_for[port_of(each.half)] && !before[port_of(each.half)];
    };
    for (Questions& earlier : draft.diagnosis.questions) std::erase_if(earlier.halves, is_settled);
  }
  if (compared && grades.series.metric == Metric::bandwidth) {
    for (const Flow* flow : grades.poor()) {
      if (!grades.has_good_result(flow->path)) draft.slow_links.insert(flow->path / 2);
    }
    for (const fabric::PeerGroup& group : draft.fabric.peer_groups)
      draft.diagnosis.nic_limit = std::min(draft.diagnosis.nic_limit, grades.nic_limit({.from = 2 * group.example}));
  }
  draft.diagnosis.questions.push_back(std::move(questions));
}

}  // namespace rdma_probe::judge
