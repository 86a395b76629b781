#include "plan/inquiry.hpp"

#include <algorithm>

#include "plan/link_cases.hpp"

namespace rdma_probe::plan {
namespace {

// So few retests run one at a time, rather than some waiting for another round.
constexpr std::size_t most_in_turn = 24;
constexpr std::size_t most_controls = 200;
constexpr std::size_t most_link_rounds = 8;
// A node retests one NIC a round, so each NIC of the largest node adds two.
constexpr std::size_t base_rounds = 48;

class Inquiry {
 public:
  Inquiry(RunState& run, Series& series)
      : run_(run),
        fabric_(run.fabric),
        series_(series),
        odds_(series, fabric_.group_count),
        suspects_(run, series),
        links_(run, series, suspects_),
        good_links_(fabric_.group_count) {
    for (std::uint32_t index = 0; index < series.observations().size(); ++index) note_if_good(index);
  }

  void hold() {
    std::size_t most_ports = 0;
    for (const auto& ports : fabric_.ports_of) most_ports = std::max(most_ports, ports.size());
    suspects_.review(odds_);
    for (std::size_t round = 0; round < base_rounds + 2 * most_ports && retest(); ++round) {
      suspects_.review(odds_);
      if (round > 0) continue;
      suspects_.look_across_rails();
      suspects_.review(odds_);
    }
    suspects_.report();
    odds_.recount();
    links_.report(odds_);
  }

 private:
  void note_if_good(std::uint32_t index) {
    const Observation& seen = series_.at(index);
    if (seen.excuse == Excuse::none && !series_.is_poor(seen))
      good_links_[series_.group_of(seen.from)].push_back(index);
  }

  // A breakdown needs no control: load does not cause one.
  std::vector<std::size_t> controls_wanted(const std::vector<Retest>& link_retests) const {
    std::vector<std::size_t> cases(fabric_.group_count);
    for (const SideId side : suspects_.open()) {
      if (series_.best(side) > 0 && !suspects_.stranded(side)) ++cases[series_.group_of(side)];
    }
    for (const Retest& retest : link_retests) {
      if (series_.best(retest.from) > 0) ++cases[series_.group_of(retest.from)];
    }
    for (std::size_t& count : cases) count = std::min((count + 9) / 10, most_controls);
    return cases;
  }

  // Good links measured beside the suspects show how noisy the retests themselves are. False if a group that has
  // good links got none in.
  bool plan_controls(QuietRound& round, const std::vector<std::size_t>& wanted, std::vector<Retest>& retests) {
    bool complete = true;
    for (std::uint32_t group = 0; group < wanted.size(); ++group) {
      const std::vector<std::uint32_t>& good = good_links_[group];
      const std::size_t tries = std::min(good.size(), 32 * wanted[group]);
      std::size_t found = 0;
      for (std::size_t attempt = 0; attempt < tries && found < wanted[group]; ++attempt) {
        constexpr std::size_t prime_stride = 7919;
        const Observation& seen = series_.at(good[++control_cursor_ * prime_stride % good.size()]);
        const Link link = series_.link_of(seen);
        const bool in_the_way = suspects_.node_has_open_case(link.server) ||
                                suspects_.node_has_open_case(link.client) ||
                                (attempt * 2 < tries && !fabric_.uplinks_of(link).empty());
        if (run_.ledger.lost(link) || (in_the_way && !round.one_at_a_time()) || !round.admits(link)) continue;
        round.claim(link);
        retests.push_back({seen.from, seen.to, Retest::For::control});
        ++found;
      }
      complete &= found > 0 || tries == 0;
    }
    return complete;
  }

  bool plan(QuietRound& round, const std::vector<Retest>& link_retests, std::vector<Retest>& retests) {
    bool complete = plan_controls(round, controls_wanted(link_retests), retests);
    complete &= suspects_.plan(round, retests);
    for (const Retest& retest : link_retests) {
      const Link link = series_.link_of(retest.from, retest.to);
      if (!round.admits(link)) {
        complete = false;
        continue;
      }
      round.claim(link);
      retests.push_back(retest);
    }
    return complete;
  }

  // False when there is nothing left to learn.
  bool retest() {
    if (run_.ledger.interrupted()) return false;
    const bool few_nodes = fabric_.nodes.size() <= 3;
    const std::vector<Retest> link_retests = link_rounds_ < most_link_rounds ? links_.wanted() : std::vector<Retest>{};
    const std::vector<SideId>& open = suspects_.open();
    const auto case_count = link_retests.size() + std::count_if(open.begin(), open.end(),
                                                                [&](SideId side) { return !suspects_.stranded(side); });
    if (case_count == 0) return false;
    if (!link_retests.empty()) ++link_rounds_;

    Round round{.max_concurrent = fabric_.settings.max_concurrent};
    std::vector<Retest> retests;
    QuietRound together(fabric_, false);
    const bool complete = plan(together, link_retests, retests);
    const auto is_control = [](const Retest& retest) { return retest.purpose == Retest::For::control; };
    if ((!complete && (case_count <= most_in_turn || few_nodes)) ||
        std::all_of(retests.begin(), retests.end(), is_control)) {
      retests.clear();
      QuietRound in_turn(fabric_, true);
      plan(in_turn, link_retests, retests);
      round.max_concurrent = 1;
    }
    for (const Retest& retest : retests)
      round.measurements.push_back(series_.retest_of(retest.from, retest.to, retest.first_try));
    std::vector<Outcome> outcomes = run_.ledger.run(round);
    for (std::size_t i = 0; i < retests.size(); ++i) record(retests[i], round.measurements[i], std::move(outcomes[i]));
    return true;
  }

  void record(const Retest& retest, const Measurement& measurement, Outcome outcome) {
    const Link link = series_.link_of(retest.from, retest.to);
    std::optional<std::uint32_t> observation;
    if (outcome.failure && outcome.failure->kind == FailureKind::unreachable && !run_.reachability.reached(link)) {
      // The rail was only a guess for this pair, so this says nothing about the suspect.
      run_.reachability.add(link, false);
      if (retest.purpose == Retest::For::suspect) suspects_.keep_to_known_peers(retest.subject);
    } else {
      if (!outcome.failure) run_.reachability.add(link, true);
      observation = series_.add_retest(measurement, std::move(outcome));
    }
    if (observation && retest.purpose == Retest::For::control) return odds_.add_control(series_.at(*observation));
    if (observation) note_if_good(*observation);
    suspects_.record(retest, observation);
    links_.record(retest, observation);
  }

  RunState& run_;
  const Fabric& fabric_;
  Series& series_;
  Odds odds_;
  Suspects suspects_;
  LinkCases links_;
  std::vector<std::vector<std::uint32_t>> good_links_;  // observations, per group
  std::size_t control_cursor_ = 0;
  std::size_t link_rounds_ = 0;
};

}  // namespace

void hold_inquiry(RunState& run, Series& series) {
  const std::vector<Observation>& all = series.observations();
  if (std::any_of(all.begin(), all.end(), [&](const Observation& seen) { return series.is_poor(seen); })) {
    Inquiry(run, series).hold();
  }
}

}  // namespace rdma_probe::plan
