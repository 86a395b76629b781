#include "judge/sweeps.hpp"

#include <cmath>
#include "base/statistics.hpp"

namespace rdma_probe::judge {
namespace {

// Each retest of a bad flow makes luck about ten times less likely. One that falls behind this pace is given up.
constexpr double slowest_pace = 0.3;
constexpr int most_flow_retests = 7;

struct Samples {
  int all = 0;
  int poor = 0;
};

bool loses(const Burst& burst, const Policy& policy) {
  return burst.resent_packets > policy.loss_allowance_share * burst.packets;
}

// A flow that did not open is one poor sample.
template <class IsPoor>
Samples count_samples(const FlowResult& flow, const IsPoor& is_poor) {
  if (!flow.opened) return {1, 1};
  return {static_cast<int>(flow.bursts.size()),
          static_cast<int>(std::count_if(flow.bursts.begin(), flow.bursts.end(), is_poor))};
}

Samples stalls_of(const FlowResult& flow) {
  return count_samples(flow, [](const Burst& burst) { return burst.gbps == 0; });
}

Samples samples_of(const FlowResult& flow, double least_gbps, const Policy& policy) {
  return count_samples(
      flow, [&](const Burst& burst) { return burst.gbps == 0 || burst.gbps < least_gbps || loses(burst, policy); });
}

float mean_share(const FlowResult& flow, double reference, const Policy& policy) {
  double sum = 0;
  for (const Burst& burst : flow.bursts)
    sum += std::min(burst.gbps / std::max(reference, 1e-9), 1.0) * (loses(burst, policy) ? 0.5 : 1);
  return static_cast<float>(sum / static_cast<double>(std::max<std::size_t>(flow.bursts.size(), 1)));
}

// Fisher's exact test: the chance that so many of the poor samples are the suspect's, if they fall on any flow alike.
double chance_of(Samples suspect, Samples others) {
  const auto ways = [](int of, int chosen) {
    double count = 1;
    for (int i = 0; i < chosen; ++i) count = count * (of - i) / (i + 1);
    return count;
  };
  const int poor = suspect.poor + others.poor;
  double as_bad = 0;
  for (int own = suspect.poor; own <= std::min(suspect.all, poor); ++own)
    as_bad += ways(suspect.all, own) * ways(others.all, poor - own);
  return as_bad / ways(suspect.all + others.all, poor);
}

// Of a retest, whose first flow is the suspect.
template <class Count>
double chance_in(const std::vector<FlowResult>& flows, const Count& count) {
  Samples others;
  for (std::size_t other = 1; other < flows.size(); ++other) {
    const Samples samples = count(flows[other]);
    others = {others.all + samples.all, others.poor + samples.poor};
  }
  return chance_of(count(flows.front()), others);
}

// The good flows' collisions must not hide a suspect that does far worse, so it is tested at two levels. That is two
// chances to be wrong.
double chance_of_slowness(const std::vector<FlowResult>& flows, double reference, const Policy& policy) {
  const auto chance_under = [&](double share) {
    return chance_in(flows, [&](const FlowResult& flow) { return samples_of(flow, share * reference, policy); });
  };
  return std::min(1.0, 2 * std::min(chance_under(policy.noisy_share), chance_under(policy.noisy_share / 2)));
}

template <class Group>
auto* find_flow(Group& group, std::uint16_t label) {
  const auto found =
      std::find_if(group.flows.begin(), group.flows.end(), [&](auto& flow) { return flow.label == label; });
  return found == group.flows.end() ? nullptr : &*found;
}

bool holds(const FlowGroup& group, const Trial& trial, const fabric::Link& link) {
  const bool same_listener =
      (group.client_listens == trial.measurement.client_listens) == (group.link.server == link.server);
  return group.listener_port == trial.outcome.flows.listener_port && (group.listener_port == 0 || same_listener);
}

}  // namespace

double reference_gbps(const Outcome& sweep) {
  std::vector<double> rates;
  for (const FlowResult& flow : sweep.flow_results) {
    for (const Burst& burst : flow.bursts) rates.push_back(burst.gbps);
  }
  return rates.empty() ? 0 : at_rank(rates, (rates.size() + 7) / 10, std::greater());
}

Sweeps::Sweeps(const fabric::Fabric& fabric, const RunRecord& evidence)
    : fabric_(fabric),
      evidence_(evidence),
      labelled_(fabric.ports.size()),
      has_bad_path_(fabric.rails.size()),
      has_fitful_path_(fabric.rails.size()),
      late_sweeps_(fabric.rails.size()) {}

const SweptLink* Sweeps::find(const fabric::Link& link) const {
  const auto found = links_.find(link.key());
  return found == links_.end() ? nullptr : &found->second;
}

void Sweeps::add(std::uint32_t index, const fabric::Link& link) {
  const Trial& trial = evidence_.trials[index];
  const Measurement& made = trial.measurement;
  const Outcome& outcome = trial.outcome;
  measuring_ |= !made.is_check();
  if (!made.is_check()) return;
  if (!outcome.flows.labels.empty()) labelled_[link.server] = labelled_[link.client] = true;
  if (made.purpose == Purpose::reach && outcome.flow_results.empty()) return;

  SweptLink& swept = links_[link.key()];
  const bool is_retest = made.purpose == Purpose::path && made.retest;
  swept.retests += is_retest ? 1 : 0;
  if (made.purpose == Purpose::path && !is_retest) {
    ++swept.sweeps;
    swept.last_sweep = index;
    swept.dead_sweeps += outcome.failed_as(FailureKind::unreachable) ? 1 : 0;
    swept.late |= measuring_;
    late_sweeps_[fabric_.ports[link.server].rail] += measuring_ ? 1 : 0;
  }
  if (outcome.flow_results.empty()) return;
  auto group =
      std::find_if(swept.groups.begin(), swept.groups.end(), [&](auto& each) { return holds(each, trial, link); });
  if (group == swept.groups.end())
    group = swept.groups.insert(group, {link, made.client_listens, outcome.flows.listener_port});
  for (const FlowResult& result : outcome.flow_results) {
    if (find_flow(*group, result.label) == nullptr) group->flows.push_back({result.label});
  }
  SweptFlow& first = *find_flow(*group, outcome.flow_results.front().label);
  if (is_retest && first.state == FlowState::suspect) add_retest(index, *group, first);
  add_sweep(outcome, *group, swept);
}

void Sweeps::add_sweep(const Outcome& outcome, FlowGroup& group, SweptLink& swept) const {
  const double reference = reference_gbps(outcome);
  for (const FlowResult& result : outcome.flow_results) {
    SweptFlow& flow = *find_flow(group, result.label);
    const Samples samples = samples_of(result, evidence_.policy.noisy_share * reference, evidence_.policy);
    if (flow.state == FlowState::opened && samples.all > 0) ++swept.loaded_flows, flow.state = FlowState::good;
    flow.good_bursts += samples.all - samples.poor;
    if (samples.poor == 0 || flow.state != FlowState::good) continue;
    flow.first_share = mean_share(result, reference, evidence_.policy);
    // A sweep repeats its worst flows, but does not know of the packets that the other end had to resend.
    const bool lost_packets = samples.all == 1 && !result.bursts.empty() && loses(result.bursts[0], evidence_.policy);
    const bool stands_out = samples.poor > 1 || stalls_of(result).poor > 0 || lost_packets;
    flow.state = stands_out && flow.retests == 0 ? FlowState::suspect : FlowState::unclear;
    if (stalls_of(result).poor > 0) flow.first_share = 0;
  }
}

// The suspect and some good flows take turns, so whatever is wrong with the NICs or the hosts meets them all alike.
void Sweeps::add_retest(std::uint32_t index, FlowGroup& group, SweptFlow& suspect) {
  const std::vector<Trial>& trials = evidence_.trials;
  const std::vector<FlowResult>& results = trials[index].outcome.flow_results;
  const double reference = reference_gbps(trials[index].outcome);
  const Policy& policy = evidence_.policy;
  const Samples own = samples_of(results.front(), policy.noisy_share * reference, policy);
  retested_flows_ += suspect.retests++ == 0 ? 1 : 0;
  suspect.last_retest = index;
  suspect.ever_opened |= results.front().opened;
  suspect.ever_loaded |= !results.front().bursts.empty() && results.front().bursts.front().gbps > 0;
  if (own.poor == 0) return void(suspect.state = FlowState::good);

  const bool stays_silent = suspect.first_share == 0 && !suspect.ever_loaded;
  const double chance = stays_silent ? chance_in(results, stalls_of) : chance_of_slowness(results, reference, policy);
  const auto in_same_round = [&](std::size_t other) {
    return other < trials.size() && trials[other].round == trials[index].round;
  };
  suspect.chance *= chance;
  if (!in_same_round(index - 1) && !in_same_round(index + 1)) suspect.chance_alone *= chance;
  // Our own traffic can slow a flow, but cannot stop it.
  suspect.proved =
      is_beyond_luck(suspect) && (suspect.chance_alone < policy.false_alarm_chance || !suspect.ever_loaded);
  const std::uint32_t rail = fabric_.ports[group.link.server].rail;
  if (suspect.proved) has_bad_path_[rail] = true;
  if (suspect.proved && own.poor < own.all) has_fitful_path_[rail] = true;
  const bool falls_behind = suspect.chance > std::pow(slowest_pace, suspect.retests - 1);
  if (!suspect.proved && (falls_behind || suspect.retests == most_flow_retests)) suspect.state = FlowState::unclear;
}

// Each suspect is another chance to be wrong, and they are retested a few at a time.
bool Sweeps::is_beyond_luck(const SweptFlow& flow) const {
  constexpr std::uint32_t few = 8;
  return flow.chance * std::max(retested_flows_, few) < evidence_.policy.false_alarm_chance;
}

bool Sweeps::is_bad(const FlowGroup& group, const SweptFlow& flow) const {
  return flow.state == FlowState::suspect && has_bad_path_[fabric_.ports[group.link.server].rail] &&
         flow.chance < std::sqrt(evidence_.policy.false_alarm_chance);
}

bool Sweeps::on_good_flows(const Trial& trial, const fabric::Link& link) const {
  const SweptLink* swept = find(link);
  const std::vector<std::uint16_t>& labels = trial.outcome.flows.labels;
  return swept != nullptr && std::any_of(swept->groups.begin(), swept->groups.end(), [&](const FlowGroup& group) {
           return holds(group, trial, link) && std::all_of(labels.begin(), labels.end(), [&](std::uint16_t label) {
                    const SweptFlow* flow = find_flow(group, label);
                    return flow != nullptr && flow->state == FlowState::good;
                  });
         });
}

}  // namespace rdma_probe::judge
