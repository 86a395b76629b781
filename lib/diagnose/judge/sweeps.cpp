#include "judge/sweeps.hpp"

#include <cmath>
#include <numeric>

#include "base/statistics.hpp"
#include "judge/flows.hpp"
#include "judge/search.hpp"

namespace rdma_probe::judge {
namespace {

using State = SweptFlow::State;

// Of a flow's bursts.
struct BurstCounts {
  int all = 0;
  int poor = 0;
  int lossy = 0;
  int deep = 0;  // worse than meeting two other flows would make them
  bool first_is_poor = false;
  bool stalled = false;  // at once
};

// RDMA counts losses only for a whole port, so where that has lost any, a slow burst is taken to have lost them.
BurstCounts count_bursts(const FlowResult& flow, double reference_gbps, bool port_lost, const Policy& policy) {
  BurstCounts counts{.stalled = !flow.bursts.empty() && flow.bursts.front().gbps == 0};
  for (const Burst& burst : flow.bursts) {
    const bool slow = burst.gbps == 0 || burst.gbps < policy.noisy_share * reference_gbps;
    const bool lossy = burst.resent_packets > policy.loss_allowance_share * burst.packets || (port_lost && slow);
    const bool poor = lossy || slow;
    counts.first_is_poor |= counts.all++ == 0 && poor;
    counts.poor += poor ? 1 : 0;
    counts.deep += !lossy && burst.gbps < reference_gbps / 4 ? 1 : 0;
    counts.lossy += lossy ? 1 : 0;
  }
  return counts;
}

// What the flows of one sweep show about luck. The good ones that took turns with the suspects met the same hosts and
// the same traffic.
struct Luck {
  double of_a_poor_burst = 0;
  double of_a_lossy_burst = 0;
  double of_a_deep_burst = 0;
  double of_silence = 0;        // where packets are being lost, so may a flow's first be
  bool slowness_lasts = false;  // in the flows that were repeated, so it is believed of the others

  explicit Luck(const std::vector<BurstCounts>& flows) {
    BurstCounts controls;
    int lasted_less_recovered = 0;
    double loaded = 0;
    for (const BurstCounts& flow : flows) {
      loaded += flow.all > 0 ? 1 : 0;
      of_silence += flow.lossy > 0 || (flow.poor > 1 && flow.poor < flow.all) ? 0.25 : 0;
      if (flow.all < 2) continue;
      if (flow.first_is_poor) lasted_less_recovered += flow.poor == flow.all ? 1 : -1;
      if (flow.first_is_poor) continue;
      controls.all += flow.all - 1, controls.poor += flow.poor;
      controls.lossy += flow.lossy, controls.deep += flow.deep;
    }
    const auto chance = [&](int count, double usual) { return (count + 2 * usual) / (controls.all + 2); };
    of_a_poor_burst = chance(controls.poor, 0.05);
    of_a_lossy_burst = chance(controls.lossy, 0.01);
    of_a_deep_burst = chance(controls.deep, 0.0125);
    of_silence /= std::max(loaded, 1.0);
    slowness_lasts = lasted_less_recovered > 0;
  }
};

SweptFlow grade(const FlowResult& result, const BurstCounts& flow, const Luck& luck) {
  const auto poor = [](Symptom symptom, double chance) {
    return SweptFlow{State::poor, symptom, static_cast<float>(surprise_of(chance))};
  };
  if (!result.opened || flow.stalled) return poor(result.opened ? Symptom::stalled : Symptom::silent, luck.of_silence);
  if (flow.poor == 0) return {flow.all > 0 ? State::good : State::opened};
  const bool lasts = flow.poor == flow.all && (flow.all > 1 || luck.slowness_lasts);
  if (!lasts && 2 * flow.lossy < flow.all) return {State::unclear};
  const double chance = std::pow(luck.of_a_poor_burst, flow.poor - flow.lossy - flow.deep) *
                        std::pow(luck.of_a_lossy_burst, flow.lossy) * std::pow(luck.of_a_deep_burst, flow.deep) *
                        (1 + flow.all - flow.poor);
  // Many that have met other flows would water down the few that luck does not explain.
  return chance < 0.1 || flow.lossy > 0 ? poor(Symptom::degraded, chance) : SweptFlow{State::unclear};
}

// Where a port loses packets, only the very best burst may have escaped that.
void note_levels(const std::vector<FlowResult>& results, bool port_lost, SweepResult& sweep) {
  std::vector<double> rates_gbps;
  std::vector<double> delays_us;
  for (const FlowResult& flow : results) {
    for (const Burst& burst : flow.bursts) rates_gbps.push_back(burst.gbps);
    if (flow.delay_us) delays_us.push_back(*flow.delay_us);
  }
  sweep.reference_gbps = quantile(rates_gbps, port_lost ? 1 : 0.9);
  sweep.usual_delay_us = quantile(delays_us, 0.5);
  sweep.longest_delay_us = quantile(delays_us, 1);
}

}  // namespace

void Sweeps::add(std::uint32_t trial, const Link& link) {
  const Measurement& made = evidence_.trials[trial].measurement;
  const Outcome& outcome = evidence_.trials[trial].outcome;
  const std::vector<FlowResult>& results = outcome.flow_results;
  if (results.empty()) return;
  std::vector<std::uint32_t>& earlier = by_link_[link.key()];
  const bool had_poor_flows =
      std::any_of(earlier.begin(), earlier.end(), [&](auto each) { return all_[each].poor_count > 0; });
  earlier.push_back(all_.size());
  SweepResult& sweep =
      all_.emplace_back(SweepResult{trial, link, had_poor_flows && made.retest && made.purpose == Purpose::path});
  const bool port_lost = made.transport != Transport::tcp && loses_packets(outcome);
  note_levels(results, port_lost, sweep);
  sweep.busy = std::max(outcome.client.foreign_gbps, outcome.server.foreign_gbps) >
               evidence_.policy.busy_share * sweep.reference_gbps;
  std::vector<BurstCounts> counts(results.size());
  std::transform(results.begin(), results.end(), counts.begin(), [&](const FlowResult& flow) {
    return count_bursts(flow, sweep.reference_gbps, port_lost, evidence_.policy);
  });
  sweep.loaded_count = std::count_if(counts.begin(), counts.end(), [](auto& flow) { return flow.all > 0; });
  // What nearly every flow suffers, or the good ones too when they are repeated, is the NICs' own.
  const auto unharmed =
      std::count_if(counts.begin(), counts.end(), [](auto& flow) { return flow.all > 0 && !flow.first_is_poor; });
  const Luck luck(counts);
  sweep.silence_chance = luck.of_silence;
  sweep.tells_flows_apart = 8 * unharmed >= sweep.loaded_count && luck.of_a_lossy_burst < 0.2;
  for (std::size_t index = 0; index < results.size(); ++index) {
    const SweptFlow& flow = sweep.flows.emplace_back(
        sweep.tells_flows_apart ? grade(results[index], counts[index], luck) : SweptFlow{State::unclear});
    sweep.poor_count += flow.state == State::poor ? 1 : 0;
    const bool moved = counts[index].all > 0 && !counts[index].stalled;
    const std::array free{results[index].opened, moved, moved && sweep.tells_flows_apart && flow.state != State::poor};
    for (std::size_t symptom = 0; symptom < free.size(); ++symptom) sweep.free_of[symptom] += free[symptom] ? 1 : 0;
  }
  // If its failures accuse nothing, the rest must clear nothing.
  if (!sweep.tells_flows_apart && (sweep.free_of[0] < results.size() || sweep.free_of[1] < sweep.loaded_count))
    sweep.free_of = {};
}

const std::vector<std::uint32_t>& Sweeps::of(const Link& link) const {
  static const std::vector<std::uint32_t> none;
  const auto found = by_link_.find(link.key());
  return found == by_link_.end() ? none : found->second;
}

bool Sweeps::on_good_flows(const Trial& trial, const Link& link) const {
  const FlowLabels& used = trial.outcome.flows;
  return used.listener_port != 0 && std::any_of(of(link).begin(), of(link).end(), [&](std::uint32_t index) {
           const Outcome& swept = evidence_.trials[all_[index].trial].outcome;
           std::size_t good = 0;
           for (std::size_t flow = 0; flow < all_[index].flows.size(); ++flow) {
             if (all_[index].flows[flow].state == State::good)
               good += std::count(used.labels.begin(), used.labels.end(), swept.flow_results[flow].label);
           }
           return swept.flows.listener_port == used.listener_port && good == used.labels.size();
         });
}

}  // namespace rdma_probe::judge
