#include "judge/baselines.hpp"

#include <map>

#include <utility>
#include "base/statistics.hpp"

namespace rdma_probe::judge {
namespace {

// Faults and congestion only ever widen the gap between two results of one link, and only ever lower a result. So this
// goes by the smaller gaps and, where there are results enough for percentiles, by the spread of the best. The divisors
// are what those two come to for a normal distribution with a deviation of 1.
double scatter_of(std::vector<float>& gaps, std::vector<float>& scores) {
  const double between_repeats = quantile(gaps, 1.0 / 3) / 0.61;
  if (scores.size() < 100) return between_repeats;
  return std::min(between_repeats, (double{quantile(scores, 0.99)} / quantile(scores, 0.9) - 1) / 1.04);
}

}  // namespace

Baselines::Baselines(const Fabric& fabric, const Series& series, const std::vector<Flow>& flows, bool compared,
                     double bound)
    : fabric_(fabric),
      policy_(fabric.run.policy),
      series_(series),
      configuration_count_(std::max<std::size_t>(series.configurations.size(), 1)),
      baselines_(fabric_.peer_groups.size() * configuration_count_, {.floor = bound}) {
  // Without a line rate, rails are taken to be alike if their MTU is, unless the user's bound says what is enough.
  std::map<std::pair<std::uint32_t, int>, std::uint32_t> first_of_type;
  std::map<std::uint32_t, std::vector<std::uint32_t>> groups_of_pool;
  for (const fabric::PeerGroup& group : fabric_.peer_groups) {
    const auto index = static_cast<std::uint32_t>(pools_.size());
    const bool by_type = fabric_.has_line_rate(group.example) || series.metric == Metric::loss;
    const bool by_mtu = series.metric == Metric::bandwidth && bound == 0;
    const std::pair type(group.type, by_type ? 0 : fabric_.ports[group.example].nic().mtu_bytes.value_or(0));
    pools_.push_back(by_type || by_mtu ? first_of_type.try_emplace(type, index).first->second : index);
    groups_of_pool[pools_.back()].push_back(index);
  }
  if (!compared) return;
  measure(flows);
  compare_rails();
  if (series.metric == Metric::loss) hold_to_loss_allowance();
  if (series.metric != Metric::bandwidth) return;
  for (const auto& pool : groups_of_pool) hold_to_line_rate(pool.second);
  estimate_where_all_were_busy(flows);
}

void Baselines::measure(const std::vector<Flow>& flows) {
  std::vector<std::vector<const Flow*>> results(baselines_.size());
  std::vector<std::vector<float>> gaps(pools_.size());
  std::vector<std::vector<float>> scores(pools_.size());
  for (const Flow& flow : flows) {
    if (flow.score == 0) continue;
    const std::uint32_t ours = fabric_.ports[port_of(flow.from)].peer_group;
    const std::uint32_t theirs = fabric_.ports[port_of(flow.to)].peer_group;
    const double line_gbps = std::min(fabric_.peer_groups[ours].line_gbps, fabric_.peer_groups[theirs].line_gbps);
    const bool tells_scatter = series_.metric == Metric::bandwidth && !flow.busy();
    if (tells_scatter && flow.scatter >= 0) gaps[pools_[ours]].push_back(flow.scatter);
    if (tells_scatter && !flow.retest) scores[pools_[ours]].push_back(static_cast<float>(flow.score));
    for (const std::uint32_t group : {ours, theirs}) {
      const std::size_t index = group * configuration_count_ + flow.configuration;
      baselines_[index].line_gbps = std::max(baselines_[index].line_gbps, line_gbps);
      if (!flow.busy() || series_.metric != Metric::bandwidth) results[index].push_back(&flow);
      if (ours == theirs) break;
    }
  }
  std::vector<double> scatters(gaps.size());
  for (std::size_t pool = 0; pool < gaps.size(); ++pool) scatters[pool] = scatter_of(gaps[pool], scores[pool]);
  for (std::size_t index = 0; index < baselines_.size(); ++index) {
    if (results[index].empty()) continue;
    if (series_.metric == Metric::least_latency) {
      set_typical_latency(baselines_[index], results[index]);
    } else {
      set_typical(baselines_[index], results[index], scatters[pools_[index / configuration_count_]]);
    }
  }
}

// Our traffic plus the other is roughly what a port can carry. The two are counted over different spans, so their sum
// may exceed what any link reaches. It comes last, so that only busy results, which convict nothing, are held to it.
void Baselines::estimate_where_all_were_busy(const std::vector<Flow>& flows) {
  for (const Flow& flow : flows) {
    if (!flow.busy() || flow.score == 0) continue;
    for (const HalfId half : {flow.from, flow.to}) {
      Baseline& baseline = at(fabric_.ports[port_of(half)].peer_group, flow.configuration);
      baseline.estimated |= baseline.typical == 0;
      if (baseline.estimated) baseline.typical = std::max(baseline.typical, flow.score + flow.foreign_gbps);
    }
  }
}

// The median of the results that come near the best. A burst can flatter one bandwidth result, so there the best is at
// least the second.
void Baselines::set_typical(Baseline& baseline, std::vector<const Flow*>& results, double scatter) {
  const auto better = [](const Flow* a, const Flow* b) { return a->score > b->score; };
  const auto rank = static_cast<std::size_t>(policy_.baseline_share * static_cast<double>(results.size()));
  const std::size_t least_rank = series_.metric == Metric::bandwidth ? 1 : 0;
  const Flow* const& best = at_rank(results, std::min(std::max(rank, least_rank), results.size() - 1), better);
  const Flow* highest = *std::min_element(std::as_const(results).data(), &best + 1, better);
  // The best of many noisy results stands above the typical one, so the window is wider than the limit.
  const double window =
      std::clamp(1 - (policy_.noise_deviations + 1) * scatter,
                 std::min(policy_.noisy_share * policy_.noisy_share, policy_.slow_nic_share), policy_.slow_nic_share);
  const double least = best->score * window;
  const auto near_end = std::partition(results.begin(), results.end(), [&](auto flow) { return flow->score >= least; });
  const std::span near(results.begin(), near_end);
  const Flow* middle = at_rank(near, near.size() / 2, better);
  baseline.typical = middle->score;
  baseline.example = middle->trial;
  baseline.scatter = scatter;
  const bool stands_out = highest->score * link_limit(baseline) > baseline.typical;
  if (stands_out && series_.metric == Metric::bandwidth && !highest->retest && !highest->repeated) {
    outliers_.push_back(*highest);
  }
}

// The best latencies are those of near peers on idle hosts, and may be many times better than other good ones. So
// here the baseline is what a third of the NICs have reached. Late NICs also spoil the results of those between them.
void Baselines::set_typical_latency(Baseline& baseline, const std::vector<const Flow*>& results) const {
  std::vector<double> bests(fabric_.nodes.size());
  for (const Flow* flow : results) {
    for (const HalfId half : {flow->from, flow->to}) {
      double& best = bests[fabric_.node_of(port_of(half))];
      best = std::max(best, flow->score);
    }
  }
  std::erase(bests, 0.0);
  baseline.typical = at_rank(bests, 2 * bests.size() / 3);
}

// Rails differ a little by design, so each keeps its own baseline unless that is far below the best. Retests may all
// be of suspects, so they are never held to less than the first results.
void Baselines::compare_rails() {
  std::vector<std::pair<double, PortId>> best(baselines_.size());
  const auto example_of = [&](std::size_t index) { return fabric_.peer_groups[index / configuration_count_].example; };
  const auto best_of = [&](std::size_t index) -> auto& {
    return best[pools_[index / configuration_count_] * configuration_count_ + index % configuration_count_];
  };
  for (std::size_t i = 0; i < baselines_.size(); ++i)
    best_of(i) = std::max(best_of(i), {baselines_[i].typical, example_of(i)});
  for (std::size_t i = 0; i < baselines_.size(); ++i) {
    Baseline& baseline = baselines_[i];
    const bool may_differ = series_.metric == Metric::bandwidth && !fabric_.has_line_rate(example_of(i));
    baseline.own = baseline.typical;
    if (baseline.typical >= (may_differ ? policy_.noisy_share : link_limit(baseline)) * best_of(i).first ||
        (may_differ && baseline.own == 0))
      continue;
    baseline.typical = best_of(i).first;
    if (may_differ) baseline.borrowed_from = best_of(i).second;
  }
  for (std::size_t group = 0; group < pools_.size(); ++group) {
    double first = 0;
    for (const bool retest : {false, true}) {
      for (std::size_t index = 0; index < configuration_count_; ++index) {
        if (series_.configurations[index].retest != retest) continue;
        double& typical = at(group, index).typical;
        (retest ? typical : first) = std::max(first, typical);
      }
    }
  }
}

// A card's congestion control drops few packets, however many its peers lose. TCP may lose any share to a policer.
void Baselines::hold_to_loss_allowance() {
  for (std::size_t index = 0; index < baselines_.size(); ++index) {
    const Nic& nic = fabric_.ports[fabric_.peer_groups[index / configuration_count_].example].nic();
    if (fabric_.tcp || nic.verbs_on_cpu()) continue;
    double& typical = baselines_[index].typical;
    typical = std::max(typical, inverse_score(Metric::loss, policy_.loss_allowance_share, policy_));
  }
}

void Baselines::hold_to_line_rate(const std::vector<std::uint32_t>& groups) {
  const PlanSettings& settings = fabric_.settings;
  const PortId example = fabric_.peer_groups[groups.front()].example;
  const bool comparable = fabric_.has_line_rate(example) && !settings.hand_tuned &&
                          series_.example.size_bytes >= default_size_bytes(Test::write_bw);
  Baseline first;
  Baseline retested;
  for (const std::uint32_t group : groups) {
    for (std::size_t index = 0; index < configuration_count_; ++index) {
      Baseline& baseline = at(group, index);
      baseline.line_gbps *= !comparable ? 0 : settings.bidirectional ? 2 : 1;
      Baseline& best = series_.configurations[index].retest ? retested : first;
      if (baseline.typical > best.typical && baseline.example) best = baseline;
    }
  }
  const double needed = std::max(policy_.line_rate_share * first.line_gbps, first.floor);
  if (first.typical < needed && retested.typical >= needed) {
    warn(Cause::held_back, groups.front(), retested, Yardstick::peers, first.typical);
  }
  // One queue pair cannot fill every link, both ways at once may not fit through PCIe, and an EFA's rate is the card's,
  // while the instance may be allowed less. There the line rate only prompts one retest with more in flight.
  const bool binds = !fabric_.coverage.across_rails && settings.qps.value_or(4) >= 4 && !settings.bidirectional &&
                     fabric_.transport_of(example) == Transport::rc;
  const bool may_improve = !fabric_.coverage.across_rails && !settings.qps && retested.typical == 0;
  const Baseline& best = retested.typical > first.typical ? retested : first;
  if (!binds && !may_improve && best.typical < policy_.line_rate_share * best.line_gbps) {
    return warn(Cause::below_line_rate, groups.front(), best, Yardstick::line_rate, best.line_gbps);
  }
  for (const std::uint32_t group : groups) {
    for (std::size_t index = 0; index < configuration_count_; ++index) {
      Baseline& baseline = at(group, index);
      const double floor = policy_.line_rate_share * baseline.line_gbps;
      if (baseline.typical >= floor || floor <= baseline.floor) continue;
      baseline.floor = floor;
      baseline.floor_yardstick = Yardstick::line_rate;
    }
  }
}

void Baselines::warn(Cause cause, std::size_t group, const Baseline& baseline, Yardstick yardstick, double expected) {
  warnings_.push_back({Severity::warning, Part::fabric, cause, fabric_.peer_groups[group].example});
  warnings_.back().shortfall = {baseline.example.value_or(0), series_.metric, yardstick, baseline.typical, expected};
}

double Baselines::link_limit(const Baseline& baseline) const {
  if (series_.metric != Metric::bandwidth) return 1 / policy_.excess_factor;
  return std::min(policy_.slow_link_share,
                  std::max(policy_.noisy_share, 1 - policy_.noise_deviations * baseline.scatter));
}

bool Baselines::is_like_its_own_rail(const Flow& flow) const {
  const Baseline& first = of(port_of(flow.from), 0);
  return first.borrowed_from != no_port && flow.score >= policy_.slow_link_share * first.own;
}

double Baselines::share(const Flow& flow, const Baseline& baseline) {
  const double expected = std::max(baseline.typical, baseline.floor);
  return expected > 0 ? flow.score / expected : flow.score > 0 ? 1 : 0;
}

Shortfall Baselines::shortfall(const Flow& flow) const {
  const Baseline& baseline = of(flow);
  if (flow.score >= baseline.floor) {
    return {flow.trial, series_.metric, baseline.estimated ? Yardstick::estimate : Yardstick::peers, flow.score,
            baseline.typical};
  }
  const bool line = baseline.floor_yardstick == Yardstick::line_rate;
  return {flow.trial, series_.metric, baseline.floor_yardstick, flow.score, line ? baseline.line_gbps : baseline.floor};
}

}  // namespace rdma_probe::judge
