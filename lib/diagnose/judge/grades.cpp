#include "judge/grades.hpp"

#include "base/statistics.hpp"

namespace rdma_probe::judge {

Grades::Grades(const Draft& draft, const Series& of, const std::vector<Flow>& all, bool compared, double bound)
    : series(of),
      flows(all),
      baselines(draft.fabric, series, flows, compared, bound),
      draft_(draft),
      policy_(draft.evidence.policy),
      noises_(draft.fabric.peer_groups.size(), Noise(series.metric, policy_)) {
  const auto set_limits = [&] {
    limits_.clear();
    for (const Noise& noise : noises_)
      limits_.push_back({noise.limit(policy_.slow_nic_share), noise.limit(policy_.slow_link_share)});
  };
  const auto is_poor = [&](const Flow& flow) {
    return flow.accuses && !reaches(flow, baselines.of(flow), nic_limit(flow));
  };
  set_limits();
  if (std::none_of(flows.begin(), flows.end(), is_poor)) return;
  find_good_parts();
  find_queues();
  measure_noise();
  const auto strict = limits_;
  set_limits();
  if (limits_ != strict) find_good_parts();
  for (const Flow& flow : flows) {
    if (flow.accuses && !passes(flow)) record_poor(flow);
  }
  for (const Flow& flow : flows) {
    for (const HalfId half : {flow.from, flow.to}) {
      const auto known = flow.retest ? poor_halves_.find(half) : poor_halves_.end();
      if (known == poor_halves_.end()) continue;
      ++known->second.retests;
      if (shows_good(flow, half)) known->second.good_retests.push_back(flow.trial);
    }
  }
}

// A rough figure that is too near the limit to tell does not reach it, and so leads to a precise retest.
bool Grades::reaches(const Flow& flow, const Baseline& baseline, double limit) {
  return flow.score > 0 && flow.score >= baseline.floor && flow.score * (1 - flow.margin) >= limit * baseline.typical;
}

Grades::Grade Grades::grade(const Flow& flow) const {
  const Baseline& baseline = baselines.of(flow);
  const double limit = nic_limit(flow);
  return {.share = static_cast<float>(Baselines::share(flow, baseline)),
          .passes = reaches(flow, baseline, limit),
          .passes_as_link = reaches(flow, baseline, link_limit(flow)),
          .from_is_good = reaches(flow, baselines.of(port_of(flow.from), flow.configuration), limit),
          .to_is_good = reaches(flow, baselines.of(port_of(flow.to), flow.configuration), limit)};
}

// With one peer, or a figure that did not settle, a small shortfall may be the path's or the measurement's.
double Grades::nic_limit(const Flow& flow) const {
  const auto [of_nics, of_links] = limits_[baselines.pool_of(port_of(flow.from))];
  return draft_.fabric.coverage.several_peers && !flow.unsteady ? of_nics : std::min(of_nics, of_links);
}

double Grades::link_limit(const Flow& flow) const { return limits_[baselines.pool_of(port_of(flow.from))][1]; }

// No luck gets an exchange through a dead NIC, or a quick answer through a slow one. But a few packets may well pass a
// lossy one, and a loss among them is what a lossy one would give.
double Grades::good_count(const Flow& flow) const {
  constexpr double telling_losses = 6;
  if (series.metric == Metric::bandwidth) return 1;
  if (series.metric != Metric::loss) return beyond_luck_count;
  const double escaped_losses = flow.packets * policy_.excess_factor * policy_.loss_allowance_share;
  const double evidence = escaped_losses - (flow.had_losses ? std::log(policy_.excess_factor) : 0);
  return std::clamp(evidence / telling_losses, 0.0, 1.0);
}

void Grades::find_good_parts() {
  first_good_.assign(2 * draft_.fabric.ports.size(), UINT32_MAX);
  good_counts_.assign(first_good_.size(), 0);
  standing_.assign(first_good_.size(), -1);
  good_paths_.assign(2 * draft_.flows.links().size(), false);
  grades_.clear();
  grades_.reserve(flows.size());
  for (const Flow& flow : flows) {
    grades_.push_back(grade(flow));
    if (passes_as_link(flow)) good_paths_[flow.path] = true;
    for (const HalfId half : {flow.from, flow.to}) {
      if (shows_good(flow, half)) {
        first_good_[half] = std::min(first_good_[half], flow.trial);
        good_counts_[half] += good_count(flow);
      }
      standing_[half] = is_good(half) ? 1 : std::max(standing_[half], std::min<float>(share(flow), 0.99F));
      if (flow.from == flow.to) break;
    }
  }
}

// What a NIC or link does most of the time is no noise, but its first results always count: a long dip gets many
// retests, and leaving those NICs out would make dips seem rare. Retests of parts that were good show whether something
// holds back all retests.
void Grades::measure_noise() {
  std::vector<int> good_less_poor(first_good_.size());
  std::vector<bool> had_an_open_first(first_good_.size());  // poor, or too short to show losses
  for (const Flow& flow : flows) {
    const bool good = passes(flow);
    for (const HalfId half : {flow.from, flow.to}) {
      good_less_poor[half] += good ? 1 : -1;
      if (!flow.retest && (!good || good_count(flow) < 1)) had_an_open_first[half] = true;
    }
  }
  int poor_less_good_controls = 0;
  for (const Flow& flow : flows) {
    const bool stays_poor = flow.repeated && !has_good_result(flow.path);
    if (flow.score == 0 || flow.from == flow.to || !ends_are_good(flow) || stays_poor || baselines.of(flow).too_low() ||
        rival_of(flow) || took_a_bad_route(flow))
      continue;
    if (flow.retest && !had_an_open_first[flow.from] && !had_an_open_first[flow.to])
      poor_less_good_controls += passes_as_link(flow) ? -1 : 1;
    if (series.metric == Metric::least_latency || !flow.retest ||
        std::min(good_less_poor[flow.from], good_less_poor[flow.to]) >= 0)
      noises_[baselines.pool_of(port_of(flow.from))].add(share(flow));
  }
  retests_are_held_back_ = poor_less_good_controls > 1;
}

// A full uplink delays small packets while the probe is quiet, and a slow cable or NIC does not.
void Grades::find_queues() {
  std::vector<float> delays_us;
  for (const Flow& flow : flows) {
    if (flow.delay_us > 0 && !flow.retest) delays_us.push_back(flow.delay_us);
  }
  queue_limit_us_ = queue_limit_us(draft_.fabric, quantile(delays_us, 0.25));
}

// Only a peer on its own leaf can show that a delay is a NIC's own. Where the leaves are unknown, a link that is late
// but reaches its rate has no full uplink before it.
bool Grades::waits_in_a_queue(const Flow& flow) const {
  const Link link = link_of(flow);
  const bool crosses = draft_.flows.leaves().of(link.server) != draft_.flows.leaves().of(link.client);
  if (series.metric == Metric::median_latency || (!crosses && !draft_.flows.leaves().are_unknown(link.server)))
    return false;
  if (series.metric == Metric::least_latency)
    return crosses || draft_.slow_links.contains(flow.path / 2) || !draft_.good(link.server) ||
           !draft_.good(link.client);
  return queueing_us(flow.delay_us, series.metric == Metric::bandwidth ? flow.score : 0) > queue_limit_us_;
}

bool Grades::took_a_bad_route(const Flow& flow) const {
  const Link link = link_of(flow);
  if (series.metric == Metric::reach || draft_.diagnosis.routes.of(link) != Route::bad) return false;
  return draft_.has_lossy_path || draft_.diagnosis.routes.is_cut(link) ||
         !draft_.flows.sweeps().on_good_flows(draft_.evidence.trials[flow.trial], link);
}

// Load can stall a flow only at a port that has shown nothing better.
std::optional<Cause> Grades::rival_of(const Flow& flow) const {
  if (flow.score > 0 ? flow.busy() : (flow.from_busy && !is_good(flow.from)) || (flow.to_busy && !is_good(flow.to)))
    return Cause::busy;
  const Routes& routes = draft_.diagnosis.routes;
  Route route = routes.is_cut(link_of(flow)) ? Route::clear : routes.of(link_of(flow));
  // A NIC that loses packets is bad, whether on some of its flows or on all.
  if (route == Route::doubtful && series.metric == Metric::loss) route = routes.between(link_of(flow));
  if (route == Route::congested && flow.tried_flows < 2) return Cause::congested;
  if (route > Route::congested && (series.metric == Metric::reach ? flow.tried_flows < 2 : route != Route::bad))
    return Cause::unconfirmed;
  if (flow.score > 0 && flow.limited) return Cause::limited;
  if (flow.score > 0 && flow.retest && retests_are_held_back_) return Cause::unconfirmed;
  const bool met_our_own = flow.score > 0 && !flow.retest && !is_latency(series.example.test) &&
                           series.metric != Metric::reach && draft_.flows.leaves().is_crowded(link_of(flow));
  return met_our_own || waits_in_a_queue(flow) ? std::optional(Cause::congested) : std::nullopt;
}

// Noise does not stop a flow, so two failures are proof. What a rival may explain, or a few lost packets, is no great
// surprise.
Observation Grades::observe(const Flow& flow) const {
  constexpr double mild_surprise = 3;
  constexpr double beyond_doubt = 50;
  Observation seen{
      .source = static_cast<std::uint32_t>(&flow - flows.data()),
      .attempt = static_cast<std::uint32_t>(&flow - flows.data()),
      .surprise = flow.score > 0 ? noise_of(flow).surprise(share(flow), baselines.of(flow).scatter) : beyond_doubt,
      .share = share(flow),
      .tolerance = link_limit(flow),
      .at_s = flow.at_s,
      .may_be_a_dip = flow.score > 0,
      .retest = flow.retest,
      .rival = rival_of(flow)};
  if (seen.rival && flow.score > 0) seen.surprise = std::min(seen.surprise, mild_surprise), seen.tolerance = 0;
  // Even where most paths are dead, one flow in eight finds a good one both ways.
  if (flow.tried_flows > 1 && draft_.diagnosis.routes.of(link_of(flow)) > Route::congested)
    seen.surprise = std::min(seen.surprise, -flow.tried_flows * std::log(0.875));
  if (series.metric == Metric::loss) {
    seen.surprise =
        std::min(seen.surprise, mild_surprise * figure_of(Metric::loss, flow.score, policy_) * flow.packets);
    // One part's losses vary many times over from result to result.
    seen.tolerance = 0;
  }
  return seen;
}

bool Grades::is_witness(HalfId other, HalfId half) const {
  const double limit = series.metric == Metric::bandwidth ? policy_.slow_link_share : 1 / policy_.excess_factor;
  return is_good(other) || standing_[other] * limit > standing_[half];
}

void Grades::record_poor(const Flow& flow) {
  poor_.push_back(&flow);
  const std::optional<Cause> rival = took_a_bad_route(flow) ? Cause::unconfirmed : rival_of(flow);
  for (const HalfId half : {flow.from, flow.to}) {
    HalfRecord& record = poor_halves_[half];
    if (record.example == nullptr || share(flow) >= record.best_poor)
      record.example = &flow, record.best_poor = static_cast<float>(share(flow));
    (rival ? record.excused_retests : record.failed_retests) += flow.retest ? 1 : 0;
    record.met_witness |= !rival && is_witness(flow.other(half), half);
    record.all_excused &= rival.has_value();
    if (rival) record.rival = rival;
    record.first_s = std::min(record.first_s, flow.at_s);
    record.last_s = std::max(record.last_s, flow.at_s);
  }
}

}  // namespace rdma_probe::judge
