#include "judge/sweeps.hpp"

#include <cmath>
#include <numeric>

#include "base/statistics.hpp"
#include "judge/flows.hpp"
#include "judge/search.hpp"

namespace rdma_probe::judge {
namespace {

using State = SweptFlow::State;

// The share of a good flow's bursts that a host holds up.
constexpr double usually_poor = 0.05;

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

// How the flows of some sweeps began, and how those that began well went on.
struct Controls {
  BurstCounts later;
  int degraded_less_good = 0;

  void add(const std::vector<BurstCounts>& flows) {
    for (const BurstCounts& flow : flows) {
      if (flow.all == 0 || flow.stalled) continue;
      degraded_less_good += flow.first_is_poor ? 1 : -1;
      if (flow.first_is_poor) continue;
      later.all += flow.all - 1, later.poor += flow.poor;
      later.lossy += flow.lossy, later.deep += flow.deep;
    }
  }
  // A few short bursts escape a lossy NIC too, so a good minority must show that it stays good.
  bool show_good_flows() const { return degraded_less_good <= 0 || (later.all > 0 && 4 * later.poor <= later.all); }
};

// What the flows of one sweep show about luck. The good ones that took turns with the suspects met the same hosts and
// the same traffic.
struct Luck {
  double of_a_poor_burst = 0;
  double of_a_lossy_burst = 0;
  double of_a_deep_burst = 0;
  double of_a_stall = 0;  // where packets are being lost, so may a flow's first be
  double of_silence = 0;
  bool slowness_lasts = false;  // in the flows that were repeated, so it is believed of the others

  Luck(const std::vector<BurstCounts>& flows, const Controls& of_link, const Measurement& made) {
    int lasted_less_recovered = 0;
    double loaded = 0;
    for (const BurstCounts& flow : flows) {
      loaded += flow.all > 0 ? 1 : 0;
      of_a_stall += flow.lossy > 0 || (flow.poor > 1 && flow.poor < flow.all) ? 0.25 : 0;
      if (flow.all > 1 && flow.first_is_poor) lasted_less_recovered += flow.poor == flow.all ? 1 : -1;
    }
    Controls own;
    own.add(flows);
    const auto chance = [&](int BurstCounts::*count, double usual) {
      const auto among = [&](const BurstCounts& some) { return (some.*count + 2 * usual) / (some.all + 2); };
      return std::max(among(own.later), among(of_link.later));
    };
    of_a_poor_burst = chance(&BurstCounts::poor, usually_poor);
    of_a_lossy_burst = chance(&BurstCounts::lossy, 0.01);
    of_a_deep_burst = chance(&BurstCounts::deep, 0.0125);
    of_a_stall /= std::max(loaded, 1.0);
    // RDMA soon sends a lost first packet again, and a retest waits for several such tries.
    of_silence = std::pow(of_a_stall, made.transport == Transport::tcp ? 1 : made.retest ? 4 : 2);
    slowness_lasts = lasted_less_recovered > 0;
  }
};

SweptFlow grade(const FlowResult& result, const BurstCounts& flow, const Luck& luck) {
  const auto poor = [](Symptom symptom, double chance) {
    return SweptFlow{State::poor, symptom, static_cast<float>(surprise_of(chance))};
  };
  if (!result.opened) return poor(Symptom::silent, luck.of_silence);
  if (flow.stalled) return poor(Symptom::stalled, luck.of_a_stall);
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

void grade_flows(const Trial& trial, const std::vector<BurstCounts>& counts, const Controls& of_link,
                 bool loss_is_a_paths, SweepResult& sweep) {
  const std::vector<FlowResult>& results = trial.outcome.flow_results;
  Luck luck(counts, of_link, trial.measurement);
  if (loss_is_a_paths) luck.of_a_lossy_burst = usually_poor;
  const auto count = [&](auto holds) { return std::count_if(counts.begin(), counts.end(), holds); };
  sweep.loaded_count = count([](auto& flow) { return flow.all > 0; });
  const auto unharmed = count([](auto& flow) { return flow.all > 0 && !flow.first_is_poor; });
  sweep.silence_chance = luck.of_a_stall;
  // What nearly every flow suffers, or the good ones too when they are repeated, is the NICs' own.
  sweep.tells_flows_apart =
      8 * unharmed >= sweep.loaded_count && luck.of_a_lossy_burst < 0.2 && of_link.show_good_flows();
  sweep.loses_on_all_flows =
      !sweep.tells_flows_apart && 2 * count([](auto& flow) { return flow.lossy > 0; }) > sweep.loaded_count;
  const bool tells_silence = sweep.tells_flows_apart || trial.measurement.transport != Transport::tcp;
  sweep.flows.clear();
  sweep.poor_count = 0;
  sweep.free_of = {};
  for (std::size_t index = 0; index < results.size(); ++index) {
    const bool tells = results[index].opened ? sweep.tells_flows_apart : tells_silence;
    const SweptFlow& flow =
        sweep.flows.emplace_back(tells ? grade(results[index], counts[index], luck) : SweptFlow{State::unclear});
    sweep.poor_count += flow.state == State::poor ? 1 : 0;
    const bool moved = counts[index].all > 0 && !counts[index].stalled;
    const std::array free{results[index].opened, moved, moved && sweep.tells_flows_apart && flow.state != State::poor};
    for (std::size_t symptom = 0; symptom < free.size(); ++symptom) sweep.free_of[symptom] += free[symptom] ? 1 : 0;
  }
  // If its failures accuse nothing, the rest must clear nothing.
  if (!sweep.tells_flows_apart && (sweep.free_of[0] < results.size() || sweep.free_of[1] < sweep.loaded_count))
    std::fill(sweep.free_of.begin() + (tells_silence ? 1 : 0), sweep.free_of.end(), 0);
}

bool port_lost_packets(const Trial& trial) {
  return trial.measurement.transport != Transport::tcp && loses_packets(trial.outcome);
}

}  // namespace

void Sweeps::add(std::uint32_t trial, const Link& link, bool nics_lose_nothing) {
  const Measurement& made = evidence_.trials[trial].measurement;
  const Outcome& outcome = evidence_.trials[trial].outcome;
  if (outcome.flow_results.empty()) return;
  std::vector<std::uint32_t>& of_link = by_link_[link.key()];
  const bool had_poor_flows =
      std::any_of(of_link.begin(), of_link.end(), [&](auto each) { return all_[each].poor_count > 0; });
  of_link.push_back(all_.size());
  SweepResult& sweep =
      all_.emplace_back(SweepResult{trial, link, had_poor_flows && made.retest && made.purpose == Purpose::path});
  note_levels(outcome.flow_results, port_lost_packets(evidence_.trials[trial]), sweep);
  sweep.busy = std::max(outcome.client.foreign_gbps, outcome.server.foreign_gbps) >
               evidence_.policy.busy_share * sweep.reference_gbps;
  grade_link(of_link, nics_lose_nothing);
}

void Sweeps::clear_nics(const Link& link) {
  const std::vector<std::uint32_t>& sweeps = of(link);
  if (std::any_of(sweeps.begin(), sweeps.end(),
                  [&](auto each) { return port_lost_packets(evidence_.trials[all_[each].trial]); }))
    grade_link(sweeps, true);
}

void Sweeps::grade_link(const std::vector<std::uint32_t>& sweeps, bool nics_lose_nothing) {
  std::vector<std::vector<BurstCounts>> counts;
  Controls controls;
  for (const std::uint32_t index : sweeps) {
    const Trial& trial = evidence_.trials[all_[index].trial];
    const bool port_lost = port_lost_packets(trial);
    counts.emplace_back().reserve(trial.outcome.flow_results.size());
    for (const FlowResult& flow : trial.outcome.flow_results)
      counts.back().push_back(count_bursts(flow, all_[index].reference_gbps, port_lost, evidence_.policy));
    // One sweep's few controls may all escape a lossy NIC. Without retests to show that, the other sweeps must.
    if (!evidence_.answered_questions) controls.add(counts.back());
  }
  for (std::size_t place = 0; place < sweeps.size(); ++place) {
    SweepResult& sweep = all_[sweeps[place]];
    const Trial& trial = evidence_.trials[sweep.trial];
    // TCP also sends again for a busy host, but an RDMA port counts only what was lost. If that accounts for the slow
    // bursts, a control that had one is on the bad path too, and had only escaped at first.
    const int lossy = std::accumulate(counts[place].begin(), counts[place].end(), 0,
                                      [](int sum, auto& flow) { return sum + flow.lossy; });
    const bool loss_is_a_paths = nics_lose_nothing && port_lost_packets(trial) && loss_events(trial.outcome) >= lossy;
    grade_flows(trial, counts[place], controls, loss_is_a_paths, sweep);
  }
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
