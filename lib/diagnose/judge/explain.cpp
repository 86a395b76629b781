// A flow crosses a sending NIC, a path and a receiving NIC, and is no better than the worst of them, plus noise.
// So a good flow clears all three, and a poor one counts against a part once the others have been cleared.

#include <functional>
#include <map>
#include <set>

#include "judge/baselines.hpp"
#include "judge/noise.hpp"
#include "judge/tally.hpp"

namespace rdma_probe::judge {
namespace {

// Other traffic may stop, so a suspect with an excuse gets a few more tries.
constexpr int most_excused_retests = 3;
// Poor links are retested so many at first, and twice as many more as turn out to be bad.
constexpr std::size_t first_links = 6;
constexpr std::size_t suspects_per_control = 8;

class Explanation {
 public:
  Explanation(Draft& draft, std::size_t series, const std::vector<Flow>& flows, bool compared, double bound)
      : draft_(draft),
        fabric_(draft.fabric),
        policy_(draft.evidence.policy),
        series_(draft.flows.series()[series]),
        flows_(flows),
        baselines_(draft, series_, flows, compared, bound),
        questions_{.series = series, .outliers = baselines_.outliers()} {}

  void make() {
    for (const Conclusion& warning : baselines_.warnings()) draft_.add(warning);
    for (const Flow& flow : flows_) {
      if (flow.accuses && !passes(flow)) poor_.push_back(&flow);
    }
    if (!poor_.empty()) {
      count_flows();
      count_poor_flows();
      count_dips();
      name_nics();
      name_rails();
      name_links();
      leave_unknown();
      choose_controls();
    }
    draft_.diagnosis.questions.push_back(std::move(questions_));
  }

 private:
  bool passes(const Flow& flow) const {
    const Baseline& baseline = baselines_.of(flow);
    return Baselines::reaches(flow, baseline, baselines_.nic_limit(baseline, flow));
  }
  double share_of(const Flow& flow) const { return Baselines::share(flow, baselines_.of(flow)); }
  Link link_of(const Flow& flow) const { return series_.link_of(flow.from, flow.to); }
  bool within_leaf(const Flow& flow) const {
    return fabric_.leaf_of(port_of(flow.from)) == fabric_.leaf_of(port_of(flow.to));
  }
  bool bad(HalfId half) const { return halves_[half].bad || halves_[half ^ 1].bad; }
  bool ends_good(const Flow& flow) const { return halves_[flow.from].good > 0 && halves_[flow.to].good > 0; }
  // Distance between good NICs is never a fault.
  bool only_nics() const { return series_.metric == Metric::least_latency; }

  void count_flows() {
    halves_.resize(2 * fabric_.ports.size());
    std::vector<bool> in_poor_flow(halves_.size());
    for (const Flow* flow : poor_) {
      paths_.add_link_of(flow->path);
      in_poor_flow[flow->from] = in_poor_flow[flow->to] = true;
    }
    for (const Flow& flow : flows_) {
      for (const HalfId half : {flow.from, flow.to}) {
        if (flow.few_packets && in_poor_flow[half] && passes(flow)) continue;
        const Baseline& own = baselines_.of(port_of(half), flow.configuration);
        const double limit = baselines_.nic_limit(own, flow);
        halves_[half].count(flow, Baselines::share(flow, own), limit, Baselines::reaches(flow, own, limit));
        // No luck gets an exchange through a dead NIC, or a quick answer through a slow one.
        const bool beyond_luck = series_.metric != Metric::bandwidth && series_.metric != Metric::loss;
        if (beyond_luck && halves_[half].good == 1) ++halves_[half].good;
      }
      if (!paths_.has(flow.path)) continue;
      const Baseline& baseline = baselines_.of(flow);
      const double limit = baselines_.link_limit(baseline);
      paths_[flow.path].count(flow, Baselines::share(flow, baseline), limit, Baselines::reaches(flow, baseline, limit));
    }
  }

  // A rival explanation. Load can stall a flow only at a port that has shown nothing better.
  std::optional<Cause> excuse_of(const Flow& flow) const {
    if (flow.path_in_doubt) return Cause::unconfirmed;
    if (flow.score > 0) return flow.busy() ? Cause::busy : flow.limited ? std::optional(Cause::limited) : std::nullopt;
    const bool swamped =
        (flow.from_busy && halves_[flow.from].good == 0) || (flow.to_busy && halves_[flow.to].good == 0);
    return swamped ? std::optional(Cause::busy) : std::nullopt;
  }

  // The other end is good, or has at least done clearly better than this one ever did.
  bool is_witness(const Tally& other, const Tally& own) const {
    const double share = series_.metric == Metric::bandwidth ? policy_.slow_link_share : 1 / policy_.excess_factor;
    return other.good > 0 || other.best * share > own.best;
  }

  bool counts_against_path(const Flow& flow) const {
    const Baseline& baseline = baselines_.of(flow);
    if (only_nics() || Baselines::reaches(flow, baseline, baselines_.link_limit(baseline))) return false;
    const bool path_may_explain =
        flow.path_in_doubt || draft_.crosses_bad_path[port_of(flow.from)] || draft_.crosses_bad_path[port_of(flow.to)];
    if (path_may_explain && ends_good(flow)) return false;
    if (!ends_good(flow)) return true;
    // A link that was only tried in search of a peer may not be meant to work.
    if (flow.retest && paths_[flow.path].example == nullptr) return false;
    return flow.score == 0 || (!baseline.too_low() && (!fabric_.coverage.across_rails || flow.score < baseline.floor));
  }

  void count_poor_flows() {
    for (const Flow* flow : poor_) {
      const std::optional<Cause> excuse = excuse_of(*flow);
      for (const HalfId half : {flow->from, flow->to}) {
        Tally& tally = halves_[half];
        const HalfId other = flow->other(half);
        if (excuse) {
          tally.count_excuse(*flow, *excuse);
          continue;
        }
        if (tally.example == nullptr) tally.example = flow;
        tally.several_peers |= tally.peer != no_port && tally.peer != port_of(other);
        tally.peer = port_of(other);
        if (is_witness(halves_[other], tally)) tally.count_against(*flow, share_of(*flow));
      }
      if (!counts_against_path(*flow)) continue;
      Tally& path = paths_[flow->path];
      if (path.example == nullptr) poor_paths_.push_back(flow->path);
      excuse ? path.count_excuse(*flow, *excuse) : path.count_against(*flow, share_of(*flow));
    }
  }

  void count_dips() {
    dips_.resize(fabric_.peer_groups.size());
    if (series_.metric == Metric::reach ||
        std::none_of(poor_.begin(), poor_.end(), [](auto flow) { return flow->retest; }))
      return;
    std::vector<std::uint8_t> poor_in_a_row(halves_.size());
    for (const Flow& flow : flows_) {
      if (!ends_good(flow) || (flow.retest && !(halves_[flow.from].cleared() && halves_[flow.to].cleared()))) continue;
      const Tally& path = paths_[flow.path];
      if ((path.retests > 0 && !path.cleared()) || excuse_of(flow) || baselines_.of(flow).too_low()) continue;
      const bool poor = !passes(flow);
      const bool follows_a_dip = std::max(poor_in_a_row[flow.from], poor_in_a_row[flow.to]) >= 2;
      dips_[baselines_.pool_of(port_of(flow.from))].add(
          {share_of(flow), poor, flow.retest, within_leaf(flow), follows_a_dip});
      if (!flow.retest) continue;
      for (const HalfId half : {flow.from, flow.to}) poor_in_a_row[half] = poor ? poor_in_a_row[half] + 1 : 0;
    }
    for (Dips& dips : dips_) dips.sort();
  }

  // Noise does not stop a flow, so for that one retest is enough.
  bool proved(const Tally& tally) const {
    if (tally.failed_retests == 0 || tally.cleared()) return false;
    const Dips& dips = dips_[baselines_.pool_of(port_of(tally.example->from))];
    // A busy host can multiply latency and retries many times over, so their size is no proof that they will last.
    const double share = std::max<double>(tally.best_poor, series_.metric == Metric::bandwidth ? 0.2 : 0.5);
    return tally.best == 0 || dips.chance(share, tally.failed_retests, policy_) < policy_.false_alarm_chance;
  }

  // The user's bound needs no proof, so that a saved report can be held to one. A run still retests first.
  bool misses_bound(const Tally& tally) const {
    if (tally.poor == 0 || tally.good > 0 || tally.excused_retests > 0 || draft_.evidence.interrupted) return false;
    const Shortfall shortfall = baselines_.shortfall(*tally.example);
    return shortfall.yardstick == Yardstick::bound && !draft_.flows.lost(link_of(*tally.example));
  }

  bool worth_a_retest(const Tally& tally) const {
    return !tally.cleared() && !proved(tally) && tally.retests < policy_.max_retests &&
           tally.excused_retests < most_excused_retests;
  }

  Conclusion& conclude(Severity severity, Part part, Cause cause, const Tally& tally, HalfId half) {
    Conclusion& added = draft_.add({severity, part, cause, port_of(half), port_of(tally.example->other(half))});
    added.shortfall = baselines_.shortfall(*tally.example);
    added.failed_retests = tally.failed_retests;
    if (series_.directed && added.port != added.peer && part != Part::rail) {
      added.direction = receives(half) ? Direction::receive : Direction::send;
    }
    return added;
  }

  template <class Holds>
  void conclude_of_nics(Severity severity, NicStatus status, const Holds& holds) {
    for (HalfId send = 0; send < halves_.size(); send += 2) {
      if (!holds(send) && !holds(send + 1)) continue;
      const HalfId half = holds(send) ? send : send + 1;
      const Cause cause = severity == Severity::fault ? Cause::shortfall : halves_[half].excuse;
      Conclusion& added = conclude(severity, Part::nic, cause, halves_[half], half);
      if (added.direction && holds(send) && holds(send + 1)) added.direction = Direction::both;
      added.peer_good = halves_[half].poor > 0;
      draft_.diagnosis.statuses[port_of(half)] = status;
    }
  }

  // With one peer only, a bad link would explain as much.
  void name_nics() {
    for (Tally& tally : halves_) tally.bad = tally.several_peers && (proved(tally) || misses_bound(tally));
    conclude_of_nics(Severity::fault, NicStatus::bad, [&](HalfId half) { return halves_[half].bad; });
  }

  // A rail on which nothing is good, and whose poor flows no NIC accounts for, is one bad part.
  void name_rails() {
    rails_.resize(fabric_.rails.size());
    if (only_nics()) return;
    std::vector<std::set<PortId>> members(rails_.size());
    for (HalfId half = 0; half < halves_.size(); ++half) {
      if (halves_[half].good > 0) ++rails_[fabric_.ports[port_of(half)].rail].good;
    }
    for (const Flow* flow : poor_) {
      const std::uint32_t rail = fabric_.ports[port_of(flow->from)].rail;
      if (rails_[rail].good > 0 || !fabric_.on_one_rail(link_of(*flow)) || bad(flow->from) || bad(flow->to)) continue;
      if (halves_[flow->from].poor + halves_[flow->to].poor > 0) continue;
      const std::optional<Cause> excuse = excuse_of(*flow);
      excuse ? rails_[rail].count_excuse(*flow, *excuse) : rails_[rail].count_against(*flow, share_of(*flow));
      rails_[rail].best = std::max(rails_[rail].best, static_cast<float>(share_of(*flow)));
      members[rail].insert({port_of(flow->from), port_of(flow->to)});
    }
    for (std::size_t rail = 0; rail < rails_.size(); ++rail) {
      Tally& tally = rails_[rail];
      if (members[rail].size() < 3) tally = {};
      if (tally.example == nullptr) continue;
      tally.bad = proved(tally) || misses_bound(tally);
      conclude(tally.bad ? Severity::fault : Severity::untested, Part::rail,
               tally.bad ? Cause::shortfall : tally.excuse, tally, tally.example->from)
          .members.assign(members[rail].begin(), members[rail].end());
    }
  }

  const Tally& rail_of(HalfId half) const { return rails_[fabric_.ports[port_of(half)].rail]; }

  // Either both ends are good, or there is no third NIC to tell them apart.
  bool is_links_own(const Flow& flow) const {
    const auto accounted_for = [&](HalfId half) {
      return bad(half) || rail_of(half).example != nullptr || (halves_[half].suspect() && halves_[half].several_peers);
    };
    return !accounted_for(flow.from) && !accounted_for(flow.to) && !draft_.flows.lost(link_of(flow));
  }

  void name_links() {
    std::erase_if(poor_paths_, [&](std::uint32_t path) { return !is_links_own(*paths_[path].example); });
    std::size_t recovered = 0;
    std::size_t confirmed = 0;
    for (const std::uint32_t path : poor_paths_) {
      recovered += paths_[path].good > 0 ? 1 : 0;
      confirmed += proved(paths_[path]) ? 1 : 0;
    }
    // Where most poor links do well alone, the run's own traffic was the cause, and the rest need no retest.
    const bool congested = recovered > std::max<std::size_t>(2, confirmed);
    const auto rank = [&](std::uint32_t path) {
      const Tally& tally = paths_[path];
      return std::tuple(tally.retests == 0, std::max(tally.best, paths_[path ^ 1].best), path);
    };
    std::vector<std::uint32_t> open;
    for (const std::uint32_t path : poor_paths_) {
      Tally& tally = paths_[path];
      tally.bad = proved(tally) || (misses_bound(tally) && !congested);
      if (ends_good(*tally.example) && worth_a_retest(tally) && (!congested || tally.retests > 0 || tally.best == 0)) {
        open.push_back(path);
      }
    }
    const std::size_t room = series_.metric == Metric::reach ? open.size() : first_links + 2 * confirmed;
    const auto last = open.begin() + std::min(open.size(), room);
    std::partial_sort(open.begin(), last, open.end(), [&](auto a, auto b) { return rank(a) < rank(b); });
    for (auto path = open.begin(); path != last; ++path) questions_.links.push_back(*paths_[*path].example);
    for (const std::uint32_t path : poor_paths_) conclude_of_link(path, congested);
  }

  void conclude_of_link(std::uint32_t path, bool congested) {
    const Tally& tally = paths_[path];
    const Tally& back = paths_[path ^ 1];
    const Flow& flow = *tally.example;
    // A link is one part, whose graver direction speaks for it.
    const bool both = back.example != nullptr && back.bad == tally.bad && is_links_own(*back.example);
    if ((back.bad && !tally.bad) || (both && path % 2 == 1)) return;
    const bool excused = tally.excuse != Cause::unconfirmed;
    if (!tally.bad && (!ends_good(flow) || (series_.metric == Metric::loss && tally.failed_retests == 0))) return;
    const Cause cause = tally.bad        ? Cause::shortfall
                        : excused        ? tally.excuse
                        : tally.good > 0 ? Cause::transient
                        : congested      ? Cause::congested
                                         : Cause::unconfirmed;
    Conclusion& added = conclude(tally.bad ? Severity::fault : Severity::warning, Part::link, cause, tally, flow.from);
    added.peer_good = ends_good(flow);
    if (both && added.direction) added.direction = Direction::both;
    if (!tally.bad) return;
    draft_.blamed_links[path / 2] = true;
    const auto trained_low = [&](PortId port) {
      return fabric_.ports[port].line_gbps < policy_.slow_link_share * fabric_.peer_group_of(port).line_gbps;
    };
    const bool one_odd_end = !added.peer_good && flow.score > 0 && trained_low(added.port) != trained_low(added.peer);
    if (!one_odd_end && added.port != added.peer) return;
    if (!trained_low(added.port)) std::swap(added.port, added.peer);
    added.part = Part::nic;
    added.direction.reset();
    draft_.diagnosis.statuses[added.port] = NicStatus::bad;
  }

  // Whether a part that has been named accounts for what is wrong with this half.
  bool explained(HalfId half) const {
    const Tally& tally = halves_[half];
    return bad(half) || rail_of(half).example != nullptr || draft_.blamed_links[tally.example->path / 2] ||
           (tally.poor == 0 && (bad(tally.example->other(half)) || only_nics())) || draft_.flows.lost(port_of(half));
  }

  void leave_unknown() {
    conclude_of_nics(Severity::untested, NicStatus::unknown,
                     [&](HalfId half) { return halves_[half].suspect() && !explained(half); });
    for (HalfId half = 0; half < halves_.size(); ++half) {
      const Tally& tally = halves_[half];
      if (tally.example == nullptr || (only_nics() && tally.poor == 0)) continue;
      NicStatus& status = draft_.diagnosis.statuses[port_of(half)];
      if (tally.suspect()) status = std::max(status, NicStatus::unknown);
      // A half that failed with one peer only stays open until it has met another, or the link is proved bad.
      const bool open = worth_a_retest(tally) || (proved(tally) && !tally.bad && tally.retests < policy_.max_retests);
      const bool settled = proved(rail_of(half)) || (proved(paths_[tally.example->path]) && !tally.several_peers);
      if (open && !settled && !draft_.flows.lost(port_of(half))) questions_.suspects.push_back({half, tally.retests});
    }
    if (questions_.suspects.empty() && questions_.links.empty()) return;
    for (HalfId half = 0; half < halves_.size(); ++half) {
      const Tally& tally = halves_[half];
      const bool no_use = (tally.bad && proved(tally)) || (tally.good == 0 && tally.example == nullptr);
      questions_.standing.push_back(no_use ? -1 : tally.good > 0 ? 1 : std::min(tally.best, 0.99F));
    }
    for (const fabric::PeerGroup& group : fabric_.peer_groups) {
      const Baseline& baseline = baselines_.of(group.example, 0);
      questions_.expected.push_back(std::max({baseline.typical, baseline.line_gbps, baseline.floor}));
    }
  }

  // Good links that are measured beside the suspects give the retests their baseline, and show how noisy they are.
  // A breakdown needs neither.
  void choose_controls() {
    std::map<std::uint32_t, std::size_t> cases;
    const auto want = [&](const Tally& tally, HalfId half) {
      if (tally.best > 0) ++cases[fabric_.ports[port_of(half)].peer_group];
    };
    for (const auto& suspect : questions_.suspects) want(halves_[suspect.half], suspect.half);
    for (const Flow& flow : questions_.links) want(paths_[flow.path], flow.from);
    if (cases.empty()) return;
    std::map<std::uint32_t, std::vector<const Flow*>> good_flows;
    for (const Flow& flow : flows_) {
      const bool plain = flow.accuses && passes(flow) && !excuse_of(flow) && !bad(flow.from) && !bad(flow.to);
      if (plain && halves_[flow.from].cleared() && halves_[flow.to].cleared() && !draft_.flows.lost(link_of(flow))) {
        good_flows[fabric_.ports[port_of(flow.from)].peer_group].push_back(&flow);
      }
    }
    // Each peer group has its own baseline, so it takes its own good links, or else those of a like rail.
    const auto pool_of = [&](std::uint32_t group) { return baselines_.pool_of(fabric_.peer_groups[group].example); };
    for (const auto& [group, count] : cases) {
      auto found = good_flows.find(group);
      if (found == good_flows.end()) {
        found = std::find_if(good_flows.begin(), good_flows.end(),
                             [&, pool = pool_of(group)](const auto& each) { return pool_of(each.first) == pool; });
      }
      if (found == good_flows.end()) continue;
      std::vector<const Flow*>& good = found->second;
      const auto prefer = [&good](const auto& holds) {
        if (std::any_of(good.begin(), good.end(), holds)) std::erase_if(good, std::not_fn(holds));
      };
      // A control may be measured both ways, so its NICs should be good in both.
      prefer([&](const Flow* flow) { return halves_[flow->from ^ 1].cleared() && halves_[flow->to ^ 1].cleared(); });
      // Within a leaf they cannot get in the way of a retest that needs its uplinks.
      prefer([&](const Flow* flow) { return within_leaf(*flow); });
      // The stride is a prime, so that each round takes other links, from all over the fabric.
      for (std::size_t i = 0; i <= count / suspects_per_control && i < good.size(); ++i) {
        questions_.controls.push_back(*good[(i * 7919 + draft_.evidence.rounds * 613) % good.size()]);
      }
    }
  }

  Draft& draft_;
  const Fabric& fabric_;
  const Policy& policy_;
  const Series& series_;
  const std::vector<Flow>& flows_;
  Baselines baselines_;
  Questions questions_;
  std::vector<const Flow*> poor_;
  std::vector<std::uint32_t> poor_paths_;
  std::vector<Tally> halves_;
  PathTallies paths_{draft_.flows.links().size()};
  std::vector<Tally> rails_;
  std::vector<Dips> dips_;  // per pool of peer groups
};

}  // namespace

void explain(Draft& draft, std::size_t series, const std::vector<Flow>& flows, bool compared, double bound) {
  Explanation(draft, series, flows, compared, bound).make();
}

}  // namespace rdma_probe::judge
