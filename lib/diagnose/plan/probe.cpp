#include "plan/probe.hpp"

#include "base/error.hpp"
#include "judge/judge.hpp"
#include "plan/steps.hpp"

namespace rdma_probe::plan {
namespace {

// The second round may be the first to find anything that works on a rail.
constexpr std::uint32_t most_reach_rounds = 3;
// Each suspect's retests are limited, so this is met only where many must wait for the same uplinks.
constexpr int most_looks = 128;

std::vector<Round> next_rounds(const Situation& now) {
  const std::vector<Trial>& trials = now.evidence.trials;
  if (now.evidence.interrupted) return {};
  if (trials.empty()) return {first_reach_checks(now)};
  if (trials.back().measurement.purpose == Purpose::reach && now.evidence.rounds < most_reach_rounds) {
    if (Round checks = more_reach_checks(now); !checks.measurements.empty()) return {std::move(checks)};
  }
  if (std::vector<Round> rounds = path_checks(now); !rounds.empty()) return rounds;
  const auto is_check = [](const Trial& trial) { return trial.measurement.is_check(); };
  if (std::all_of(trials.rbegin(), trials.rend(), is_check)) return first_pass(now);
  std::vector<Round> rounds = retests(now);
  const auto is_empty = [](const Round& round) { return round.measurements.empty(); };
  if (std::all_of(rounds.begin(), rounds.end(), is_empty)) rounds.push_back(gpu_path_checks(now));
  return rounds;
}

void append_round(RunRecord& evidence, const Round& round, std::vector<Outcome> outcomes) {
  if (outcomes.size() != round.measurements.size()) {
    throw Error("a round of {} measurements gave {} outcomes", round.measurements.size(), outcomes.size());
  }
  for (std::size_t i = 0; i < outcomes.size(); ++i) {
    const bool stopped = outcomes[i].failed_as(FailureKind::interrupted);
    evidence.interrupted |= stopped;
    if (!stopped) evidence.trials.push_back({round.measurements[i], std::move(outcomes[i]), evidence.rounds});
  }
  ++evidence.rounds;
}

bool is_first_pass(const Situation& now, const std::vector<Round>& rounds) {
  const std::vector<Trial>& trials = now.evidence.trials;
  return !rounds.empty() && !rounds.front().measurements.empty() && !rounds.front().measurements.front().is_check() &&
         std::all_of(trials.rbegin(), trials.rend(), [](const Trial& trial) { return trial.measurement.is_check(); });
}

// Leaves the latency tests in the rounds.
Round take_loads(std::vector<Round>& rounds) {
  Round loads;
  for (Round& round : rounds) {
    std::erase_if(round.measurements, [&](const Measurement& made) {
      if (!is_latency(made.test) && made.purpose == Purpose::measure) loads.measurements.push_back(made);
      return !is_latency(made.test);
    });
    loads.max_concurrent = round.max_concurrent;
  }
  return loads;
}

// Keeps the measurements of the NICs that the soak has not shown to send, or to receive.
void keep_unmeasured(Round& loads, const std::vector<Trial>& trials) {
  std::set<NicRef> clients;
  std::set<NicRef> servers;
  for (const Trial& trial : trials) {
    if (!trial.outcome.bandwidth_gbps) continue;
    clients.insert(trial.measurement.client);
    servers.insert(trial.measurement.server);
  }
  std::erase_if(loads.measurements, [&](const Measurement& made) {
    return clients.contains(made.client) && servers.contains(made.server);
  });
}

}  // namespace

Probe::Probe(RunRecord given)
    : evidence(std::move(given)),
      pattern(pattern_for(evidence)),
      fabric(evidence, pattern.coverage),
      workload(fabric),
      flows(fabric, evidence),
      diagnosis(judge::diagnose(fabric, evidence, flows)) {}

void Probe::judge_again() { diagnosis = judge::diagnose(fabric, evidence, flows); }

void Probe::run(const RunRound& run_round, const RunSoak& run_soak) {
  PlannedLinks links = pattern.links(fabric);
  // Node by node within a phase, so that each pass over a large job fetches a node's data once, not once per rail.
  std::stable_sort(links.begin(), links.end(), [&](const PlannedLink& a, const PlannedLink& b) {
    return std::tuple(a.round, a.phase, fabric.node_of(a.link.server)) <
           std::tuple(b.round, b.phase, fabric.node_of(b.link.server));
  });
  // Moving the trials of a large job would briefly double their memory, and room that is never used costs none.
  constexpr std::size_t trials_per_link = 6;
  evidence.trials.reserve(links.size() * trials_per_link);
  const Situation now{fabric, pattern, links, evidence, flows, diagnosis, workload};
  const auto measure = [&](Round round) {
    const auto is_lost = [&](const Measurement& made) { return flows.lost(fabric.link_of(made)); };
    if (!flows.mishaps().empty()) std::erase_if(round.measurements, is_lost);
    if (round.measurements.empty() || evidence.interrupted) return;
    if (cells_may_overlap(fabric, round)) {
      round.max_concurrent = evidence.settings.max_concurrent;
      std::vector<Outcome> outcomes = run_cells_together(round, run_round);
      append_round(evidence, round, std::move(outcomes));
    } else {
      append_round(evidence, round, run_round(round));
    }
    flows.update();
  };
  bool must_soak = evidence.settings.soak.has_value();
  const auto soak = [&](bool measures_nics) {
    must_soak = false;
    if (evidence.interrupted) return;
    Round round;
    std::vector<Outcome> outcomes;
    for (Trial& trial : run_soak(SoakPlan(now))) {
      if (!measures_nics && !trial.outcome.failure) continue;
      round.measurements.push_back(std::move(trial.measurement));
      outcomes.push_back(std::move(trial.outcome));
    }
    append_round(evidence, round, std::move(outcomes));
    flows.update();
  };
  for (int look = 0; look < most_looks; ++look) {
    const std::uint32_t rounds_before = evidence.rounds;
    std::vector<Round> rounds = next_rounds(now);
    const bool soaks_now = must_soak && soak_measures_nics(evidence.settings) && !flows.sweeps().has_bad_path() &&
                           is_first_pass(now, rounds);
    Round loads = soaks_now ? take_loads(rounds) : Round{};
    for (Round& round : rounds) {
      if (flows.sweeps().has_bad_path()) {
        measure(search_for_good_flows(now, round));
        choose_good_flows(now, round);
      }
      measure(std::move(round));
    }
    if (soaks_now || (must_soak && evidence.rounds == rounds_before)) {
      soak(soaks_now);
      keep_unmeasured(loads, evidence.trials);
      measure(std::move(loads));
    }
    if (evidence.rounds == rounds_before) return;
    judge_again();
  }
}

}  // namespace rdma_probe::plan
