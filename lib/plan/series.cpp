#include "plan/series.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "node/counters.hpp"
#include "plan/schedule.hpp"

namespace rdma_probe::plan {
namespace {

// Shares of the typical score. The first lies midway between a healthy NIC and one at 80%, each with 3% of noise.
constexpr double slow_side_share = 0.88;
constexpr double slow_link_share = 0.70;
constexpr double unsteady_share = 0.60;
constexpr double noisiest_share = 0.60;
constexpr double latency_or_loss_share = 0.20;

constexpr std::size_t sides_that_show_spread = 32;
constexpr double any_score = 1e-12;
// Added before comparing, so that five times next to nothing is not a fault.
constexpr double latency_allowance_us = 4;
constexpr double loss_allowance = 0.001;
// A short measurement that lost nothing proves less than a long one.
constexpr double unseen_losses = 0.25;

// A receiver that is not ready is the host's doing, not the link's, and one late acknowledgement makes many duplicates.
bool counts_lost_packets(std::string_view name) {
  const node::CounterClass kind = node::counter_meaning(name).kind;
  return (kind == node::CounterClass::error || kind == node::CounterClass::retry) && !name.ends_with("bytes") &&
         name.find("rnr") == std::string_view::npos && name != "out_of_buffer" && name != "duplicate_request";
}

std::uint64_t loss_events(const EndFacts& end) {
  std::uint64_t events = 0;
  for (const auto& [name, count] : end.counters) {
    if (count > events && counts_lost_packets(name)) events = count;
  }
  return events;
}

double loss_share(const Outcome& outcome, double bandwidth_gbps, const Nic& nic) {
  const std::uint64_t events = std::max(loss_events(outcome.client), loss_events(outcome.server));
  const double packets =
      bandwidth_gbps * 1e9 / 8 * outcome.duration_s / outcome.mtu_bytes.value_or(nic.mtu_bytes.value_or(1500));
  return (events + unseen_losses) / (packets + events + 1);
}

Excuse excuse_of(const Outcome& outcome) {
  if (outcome.failure) return Excuse::none;
  if (outcome.client.foreign_gbps || outcome.server.foreign_gbps) return Excuse::busy;
  return outcome.client.limit || outcome.server.limit ? Excuse::limited : Excuse::none;
}

}  // namespace

Series::Series(RunState& run, const Step& step, Aspect aspect, std::size_t first_pass_trials)
    : run_(run),
      step_(step),
      aspect_(aspect),
      directed_(!is_latency(step.test) && !run.fabric.settings.bidirectional && verb_of(step.test) != Verb::atomic),
      best_(run.fabric.ports.size() * 2),
      yardsticks_(run.fabric.group_count) {
  for (std::uint32_t trial = 0; trial < first_pass_trials; ++trial) {
    const Measurement& made = run.ledger.trials()[trial].measurement;
    if (made.test == step.test && made.size_bytes == step.size_bytes && made.purpose == step.purpose) add(trial, false);
  }
  set_yardsticks();
}

std::optional<double> Series::score_of(const Outcome& outcome, const Nic& nic) const {
  if (outcome.failure) {
    const bool counts_failures = aspect_ == Aspect::bandwidth || aspect_ == Aspect::median_latency;
    return counts_failures && fabric_failed(outcome) ? std::optional(0.0) : std::nullopt;
  }
  if (aspect_ == Aspect::bandwidth) return outcome.bandwidth_gbps;
  if (aspect_ == Aspect::loss && outcome.bandwidth_gbps) {
    return 1 / (loss_share(outcome, *outcome.bandwidth_gbps, nic) + loss_allowance);
  }
  if (aspect_ == Aspect::loss || !outcome.latency_us) return std::nullopt;
  if (aspect_ == Aspect::least_latency) return 1 / (outcome.latency_us->min + latency_allowance_us);
  return 1 / std::max(outcome.latency_us->median, any_score);
}

std::optional<std::uint32_t> Series::add(std::uint32_t trial, bool retest) {
  const Trial& made = run_.ledger.trials()[trial];
  const Link link = run_.ledger.link_of(made);
  const std::optional<double> score = score_of(made.outcome, run_.fabric.ports[link.client].nic());
  if (!score || run_.faults.condemned(link)) return std::nullopt;
  if (*score == 0 && run_.broken_groups[run_.fabric.ports[link.client].group]) return std::nullopt;
  const bool pulls = directed_ && verb_of(step_.test) == Verb::read;
  const SideId from = (pulls ? link.server : link.client) * 2;
  const SideId to = opposite(from, pulls ? link.client : link.server);
  observations_.push_back({from, to, *score, trial, excuse_of(made.outcome), made.outcome.steady == false, retest});
  for (const SideId side : {from, to}) best_[side] = std::max(best_[side], *score);
  return observations_.size() - 1;
}

std::optional<std::uint32_t> Series::add_retest(const Measurement& measurement, Outcome outcome) {
  return add(run_.ledger.keep(measurement, std::move(outcome)), true);
}

void Series::set_yardsticks() {
  const PlanSettings& settings = run_.fabric.settings;
  const bool as_asked = step_.headline && step_.purpose == Purpose::measure;
  double bound = any_score;
  if (as_asked && aspect_ == Aspect::bandwidth) bound = std::max(bound, settings.min_gbps.value_or(0));
  if (as_asked && aspect_ == Aspect::median_latency && settings.max_latency_us) bound = 1 / *settings.max_latency_us;
  for (Yardstick& yardstick : yardsticks_) yardstick.bound = bound;

  std::vector<bool> counted(best_.size());
  std::vector<std::vector<double>> bests(yardsticks_.size());
  for (const Observation& seen : observations_) {
    for (const SideId side : {seen.from, seen.to}) {
      if (seen.excuse != Excuse::none || counted[side]) continue;
      counted[side] = true;
      ++side_count_;
      if (best_[side] > 0) bests[group_of(side)].push_back(best_[side]);
    }
  }
  // The way to a GPU differs from NIC to NIC, so in such a run the NICs are compared on host memory.
  const bool through_gpu = settings.gpu_memory && step_.purpose == Purpose::measure;
  if (!step_.headline || through_gpu || aspect_ == Aspect::median_latency) return;
  for (std::size_t group = 0; group < bests.size(); ++group) {
    std::vector<double>& scores = bests[group];
    if (scores.empty()) continue;
    const auto high = scores.begin() + scores.size() * 9 / 10;
    const auto middle = scores.begin() + scores.size() / 2;
    std::nth_element(scores.begin(), high, scores.end());
    std::nth_element(scores.begin(), middle, high);
    yardsticks_[group] = {*middle, *middle, *high / *middle - 1, bound};
  }
}

Link Series::link_of(SideId from, SideId to) const {
  if (directed_ && verb_of(step_.test) == Verb::read) return {port_of(from), port_of(to)};
  return {port_of(to), port_of(from)};
}

Measurement Series::retest_of(SideId from, SideId to, bool first_try) const {
  const double expected_gbps = std::max({expected({from, to}), best_[from], best_[to]});
  const bool raise = aspect_ == Aspect::bandwidth && step_.headline && (first_try || expected_gbps >= slow_link_gbps);
  return run_.workload.retest(link_of(from, to), step_, raise ? expected_gbps : 0);
}

double Series::expected(const Observation& seen) const {
  return std::min(typical(group_of(seen.from)), typical(group_of(seen.to)));
}

double Series::share_of_expected(const Observation& seen) const {
  const double score = expected(seen);
  return seen.score / std::max(score > 0 ? score : bound(group_of(seen.from)), any_score);
}

double Series::floor_of(const Observation& seen, double share, double expected_score) const {
  const Yardstick& ours = yardsticks_[group_of(seen.from)];
  const Yardstick& theirs = yardsticks_[group_of(seen.to)];
  if (aspect_ != Aspect::bandwidth) share = std::min(share, latency_or_loss_share);
  share = std::min(share, std::max(noisiest_share, 1 - 3 * std::max(ours.spread, theirs.spread)));
  // Among many RDMA links their spread shows the noise better than any one result does.
  if (seen.unsteady && (run_.fabric.tcp || side_count_ < sides_that_show_spread))
    share = std::min(share, unsteady_share);
  return std::max(std::min(ours.bound, theirs.bound), share * expected_score);
}

double Series::side_floor(const Observation& seen) const {
  return floor_of(seen, measures_both_ways(run_.fabric) ? slow_side_share : slow_link_share, expected(seen));
}

double Series::link_floor(const Observation& seen, bool as_first_measured) const {
  if (aspect_ == Aspect::least_latency) return 0;
  if (!as_first_measured) return floor_of(seen, slow_link_share, expected(seen));
  // How the paths between two hosts differ is what a matrix is there to show.
  if (run_.fabric.mode == Mode::matrix) return floor_of(seen, 0, 0);
  return floor_of(
      seen, slow_link_share,
      std::min(yardsticks_[group_of(seen.from)].first_typical, yardsticks_[group_of(seen.to)].first_typical));
}

void Series::raise_yardstick(std::uint32_t group, double score) {
  yardsticks_[group].typical = score;
  yardsticks_[group].spread = 0;
}

bool Series::was_raised(const Observation& seen) const {
  const Yardstick& yardstick = yardsticks_[group_of(seen.from)];
  return yardstick.typical > yardstick.first_typical;
}

void Series::waive_bound(std::uint32_t group) { yardsticks_[group].bound = typical(group) > 0 ? any_score : 0; }

std::string Series::code_for(const Observation& seen) const {
  if (seen.score == 0) return "broken";
  return aspect_ == Aspect::bandwidth ? "slow" : aspect_ == Aspect::loss ? "lossy" : "high-latency";
}

std::string Series::figure(double score) const {
  switch (aspect_) {
    case Aspect::bandwidth:
      return fmt::format("{:.4g} Gb/s", score);
    case Aspect::median_latency:
      return fmt::format("{:.5g} us", 1 / score);
    case Aspect::least_latency:
      return fmt::format("{:.5g} us", 1 / score - latency_allowance_us);
    default:
      return fmt::format("{:.1f}%", std::max(0.0, 100 * (1 / score - loss_allowance)));
  }
}

std::string Series::describe(const Observation& seen) const {
  const std::string_view test = name_of(step_.test);
  if (const auto& failure = run_.ledger.trials()[seen.trial].outcome.failure) {
    return fmt::format("{} fails ({})", test, failure->reason);
  }
  const std::string value = figure(seen.score);
  if (aspect_ == Aspect::loss) return fmt::format("{} loses or resends {} of its packets", test, value);
  if (aspect_ == Aspect::bandwidth) return fmt::format("{} reaches {}", test, value);
  return fmt::format("{} takes {} {}", test, aspect_ == Aspect::least_latency ? "at least" : "a median of", value);
}

std::string Series::describe_shortfall(const Observation& seen) const {
  const double limit = std::min(bound(group_of(seen.from)), bound(group_of(seen.to)));
  if (seen.score == 0) return describe(seen);
  if (seen.score >= limit) return fmt::format("{} against {} on like links", describe(seen), figure(expected(seen)));
  return fmt::format("{} against a {} of {}", describe(seen), aspect_ == Aspect::bandwidth ? "minimum" : "maximum",
                     figure(limit));
}

}  // namespace rdma_probe::plan
