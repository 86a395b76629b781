#include "plan/suspects.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace rdma_probe::plan {
namespace {

// How many good NICs a run may be expected to accuse.
constexpr double false_accusations_per_run = 1e-3;
constexpr int most_attempts = 12;
constexpr int most_attempts_in_a_small_job = 5;
constexpr int most_void_attempts = 3;

}  // namespace

Suspects::Suspects(RunState& run, const Series& series)
    : run_(run),
      fabric_(run.fabric),
      series_(series),
      cases_(fabric_.ports.size() * 2),
      open_on_node_(fabric_.nodes.size()) {
  for (std::uint32_t index = 0; index < series.observations().size(); ++index) accuse(index);
}

void Suspects::accuse(std::uint32_t observation) {
  const Observation& seen = series_.at(observation);
  if (!series_.is_poor(seen) || seen.excuse != Excuse::none || run_.faults.condemned(series_.link_of(seen))) return;
  for (const SideId side : {seen.from, seen.to}) {
    if (series_.clears(side, seen)) continue;
    Case& entry = cases_[side];
    entry.observations.push_back(observation);
    if (entry.state != State::unsuspected) continue;
    entry.state = State::open;
    open_.push_back(side);
  }
}

Suspects::Evidence Suspects::evidence_against(SideId side) const {
  Evidence evidence;
  for (const std::uint32_t index : cases_[side].observations) {
    const Observation& seen = series_.at(index);
    const double floor = series_.side_floor(seen);
    if (series_.best(side) >= floor) continue;
    evidence.floor = std::max(evidence.floor, floor);
    if (series_.best(seen.other(side)) < floor) continue;
    evidence.observations.push_back(index);
    const PortId witness = port_of(seen.other(side));
    if (std::count(evidence.witnesses.begin(), evidence.witnesses.end(), witness) == 0) {
      evidence.witnesses.push_back(witness);
    }
  }
  return evidence;
}

bool Suspects::convincing(SideId side, const Evidence& evidence, const Odds& odds) const {
  if (evidence.witnesses.size() < 2) return false;
  const auto retests = std::count_if(evidence.observations.begin(), evidence.observations.end(),
                                     [&](std::uint32_t index) { return series_.at(index).retest; });
  if (retests == 0) return false;
  const bool by_odds_alone = odds.well_sampled(series_.group_of(side));
  if (!by_odds_alone && series_.best(side) > 0 && (retests < 2 || !odds.stands_out(evidence.observations)))
    return false;
  // A case is judged anew after each retest, and every look is another chance for bad luck.
  const double looks = static_cast<double>(series_.side_count()) * (by_odds_alone ? most_attempts : 1);
  return odds.of_bad_luck(side, evidence.observations) * looks < false_accusations_per_run;
}

void Suspects::review(Odds& odds) {
  bool counted = false;
  for (const SideId side : open_) {
    Case& entry = cases_[side];
    const Evidence evidence = evidence_against(side);
    const bool ripe = entry.attempts > 0 && evidence.witnesses.size() >= 2;
    if (ripe && !std::exchange(counted, true)) odds.recount();
    if (evidence.floor == 0) {
      entry.state = State::cleared;
    } else if (ripe && convincing(side, evidence, odds)) {
      entry.state = State::convicted;
    } else if (entry.attempts >=
                   (odds.well_sampled(series_.group_of(side)) ? most_attempts : most_attempts_in_a_small_job) ||
               entry.void_attempts >= most_void_attempts || run_.ledger.lost(port_of(side))) {
      entry.state = State::undecided;
    }
  }
  std::erase_if(open_, [&](SideId side) { return !is_open(side); });
  std::fill(open_on_node_.begin(), open_on_node_.end(), 0);
  for (const SideId side : open_) ++open_on_node_[fabric_.node_of(port_of(side))];
  for (const SideId side : open_) {
    if (!receives(side) || !is_open(side - 1)) {
      const std::vector<SideId> sides = open_sides_of(port_of(side));
      const bool alone = !choose_peer(sides, nullptr);
      for (const SideId each : sides) cases_[each].stranded = alone;
    }
  }
}

std::vector<SideId> Suspects::open_sides_of(PortId port) const {
  std::vector<SideId> sides{port * 2, port * 2 + 1};
  std::erase_if(sides, [&](SideId side) { return !is_open(side); });
  return sides;
}

bool Suspects::plan(QuietRound& round, std::vector<Retest>& retests) const {
  // A node takes one retest a round, so those with the most suspects must not miss a turn.
  std::vector<std::pair<int, PortId>> queue;
  for (const SideId side : open_) {
    const PortId port = port_of(side);
    if (!stranded(side)) queue.emplace_back(-static_cast<int>(open_on_node_[fabric_.node_of(port)]), port);
  }
  std::sort(queue.begin(), queue.end());
  queue.erase(std::unique(queue.begin(), queue.end()), queue.end());

  std::size_t served = 0;
  for (const auto& entry : queue) {
    const PortId port = entry.second;
    if (!round.node_is_free(port)) continue;
    const std::vector<SideId> sides = open_sides_of(port);
    const std::optional<PortId> peer = choose_peer(sides, &round);
    if (!peer) continue;
    ++served;
    round.claim({port, *peer});
    for (const SideId side : sides) {
      const SideId other = series_.opposite(side, *peer);
      retests.push_back({receives(side) ? other : side, receives(side) ? side : other, Retest::For::suspect, side,
                         !was_retested(side)});
    }
  }
  return served == queue.size();
}

void Suspects::record(const Retest& retest, std::optional<std::uint32_t> observation) {
  if (observation) accuse(*observation);
  if (retest.purpose != Retest::For::suspect) return;
  Case& entry = cases_[retest.subject];
  ++entry.attempts;
  if (observation && series_.at(*observation).excuse != Excuse::none) entry.excuse = series_.at(*observation).excuse;
  if (!observation || entry.observations.back() != *observation) ++entry.void_attempts;
}

void Suspects::report_port(const std::vector<SideId>& sides, Standing standing) const {
  Fault fault{.port = port_of(sides.front()), .standing = standing};
  const Observation* best = nullptr;
  std::size_t witnesses = 0;
  for (const SideId side : sides) {
    const Evidence evidence = evidence_against(side);
    witnesses = std::max(witnesses, evidence.witnesses.size());
    for (const std::uint32_t index :
         evidence.observations.empty() ? cases_[side].observations : evidence.observations) {
      const Observation& seen = series_.at(index);
      fault.trials.push_back(seen.trial);
      if (best == nullptr || seen.score > best->score) best = &seen;
    }
  }
  if (best == nullptr) return;
  if (series_.directed()) fault.direction = sides.size() == 2 ? "both" : receives(sides.front()) ? "receive" : "send";
  fault.code = series_.code_for(*best);
  fault.reason = standing == Standing::confirmed
                     ? fmt::format("{}, with each of {} good peers, also when measured alone",
                                   series_.describe_shortfall(*best), witnesses)
                     : series_.describe_shortfall(*best) + "; the retests could neither confirm nor clear it";
  if (const Excuse excuse = cases_[sides.front()].excuse; standing != Standing::confirmed && excuse != Excuse::none) {
    fault.standing = Standing::doubt;
    fault.code = name_of(excuse);
    fault.reason = fmt::format("{}; {}", series_.describe_shortfall(*best), describe_excuse(excuse));
  }
  run_.faults.add(std::move(fault));
}

void Suspects::report() const {
  for (PortId port = 0; port < fabric_.ports.size(); ++port) {
    std::vector<SideId> convicted;
    std::vector<SideId> undecided;
    for (const SideId side : {port * 2, port * 2 + 1}) {
      const Case& entry = cases_[side];
      if (entry.state == State::convicted) convicted.push_back(side);
      if ((entry.state == State::undecided || entry.state == State::open) && !entry.stranded) undecided.push_back(side);
    }
    if (!convicted.empty()) {
      report_port(convicted, Standing::confirmed);
    } else if (!undecided.empty() && !run_.ledger.lost(port)) {
      report_port(undecided, Standing::unconfirmed);
    }
  }
}

}  // namespace rdma_probe::plan
