// Which flows to try: the sweep of distant peers, the retests of single flows, and the flows for a measurement.

#include <set>

#include "plan/steps.hpp"

namespace rdma_probe::plan {
namespace {

using judge::FlowGroup;
using judge::FlowState;
using judge::SweptFlow;
using judge::SweptLink;

// Each flow draws one of a leaf's uplinks in each direction. So many miss one of 64 in one run of a hundred.
constexpr std::size_t flows_per_leaf = 148;
constexpr std::size_t most_flows = 128;
// Where the switches are unknown, a job is taken to have so many NICs on each leaf.
constexpr std::size_t nics_on_an_unknown_leaf = 4;
constexpr std::size_t good_flows_in_a_retest = 3;
// The first retest is short, because most suspects of a healthy fabric have only met another of our flows.
constexpr std::uint8_t first_turns = 2;
constexpr std::uint8_t later_turns = 6;
// A flow that loses packets gets through one burst unharmed about as often as not.
constexpr std::uint8_t turns_against_losses = 3;
constexpr std::uint32_t most_sweeps_of_a_link = 3;
// So many poor links of a rail are swept to see whether their fault follows the flow, and fewer poor NICs.
constexpr std::uint32_t most_poor_links = 12;
constexpr std::uint32_t most_poor_nics = 2;

bool can_sweep(const Situation& now, const Link& link) {
  const auto usable = [&](PortId port) { return now.flows.sweeps().labelled(port) && now.flows.works(port); };
  return link.server != link.client && usable(link.server) && usable(link.client) && !now.flows.lost(link);
}

Measurement sweep_of(const Situation& now, const Link& link, std::size_t flow_count, std::uint8_t turns = 1) {
  const Test test = now.fabric.tcp ? Test::send_bw : Test::write_bw;
  Measurement sweep = now.workload.measurement(link, {test, default_size_bytes(test), Purpose::path});
  sweep.qps = flow_count;
  sweep.sweep = {static_cast<std::uint16_t>(flow_count), turns};
  return sweep;
}

// Keeps the listener where the flows had it.
void use_flows(const Situation& now, const FlowGroup& group, std::vector<std::uint16_t> labels, Measurement& made) {
  if (group.listener_port != 0)
    made.client_listens = group.client_listens == (now.fabric.id_of(made.server) == group.link.server);
  made.flows = {std::move(labels), group.listener_port};
}

std::size_t flows_to_meet_every_uplink(const Fabric& fabric, const Link& link,
                                       const std::vector<std::size_t>& on_leaf) {
  if (fabric.settings.paths > 0) return *fabric.settings.paths;
  const auto sharing = [&](PortId port) {
    const fabric::SwitchId leaf = fabric.leaf_of(port);
    return leaf != 0 ? on_leaf[leaf] : std::clamp<std::size_t>(on_leaf[leaf] / 2, 1, nics_on_an_unknown_leaf);
  };
  return std::clamp<std::size_t>(flows_per_leaf / std::min(sharing(link.server), sharing(link.client)),
                                 flows_of_a_poor_link, most_flows);
}

std::vector<std::size_t> nics_on_each_leaf(const Fabric& fabric, const fabric::Rail& rail) {
  std::vector<std::size_t> counts(fabric.switches.size());
  for (const PortId port : rail.ports) ++counts[fabric.leaf_of(port)];
  return counts;
}

// A link on which no flow opened gets a second chance.
Round distant_sweeps(const Situation& now) {
  const Fabric& fabric = now.fabric;
  Round round{.max_concurrent = fabric.max_concurrent()};
  for (std::uint32_t index = 0; index < fabric.rails.size(); ++index) {
    const fabric::Rail& rail = fabric.rails[index];
    if (!wants_sweep(fabric, rail) && !now.flows.sweeps().has_bad_path(index)) continue;
    const std::vector<std::size_t> on_leaf = nics_on_each_leaf(fabric, rail);
    for (const Link& link : fabric.distant_links(rail)) {
      const SweptLink* swept = now.flows.sweeps().find(link);
      const judge::LinkRecord* known = now.flows.find(link);
      if (!can_sweep(now, link) || (known != nullptr && known->failed())) continue;
      if (swept != nullptr && (swept->sweeps > swept->dead_sweeps || swept->sweeps > 1)) continue;
      round.measurements.push_back(sweep_of(now, link, flows_to_meet_every_uplink(fabric, link, on_leaf)));
    }
  }
  return round;
}

Measurement flow_retest(const Situation& now, const judge::FlowRef& suspect) {
  const FlowGroup& group = *suspect.group;
  std::vector<SweptFlow> others = group.flows;
  std::erase_if(others, [](const SweptFlow& flow) { return flow.state > FlowState::good; });
  std::stable_sort(others.begin(), others.end(), [](auto& a, auto& b) { return a.good_bursts > b.good_bursts; });
  std::vector<std::uint16_t> labels{suspect.flow->label};
  for (std::size_t i = 0; i < std::min(others.size(), good_flows_in_a_retest); ++i) labels.push_back(others[i].label);
  const bool thorough =
      suspect.flow->retests > 0 || now.flows.sweeps().has_bad_path(now.fabric.ports[group.link.server].rail);
  Measurement retest = sweep_of(now, group.link, labels.size(), thorough ? later_turns : first_turns);
  retest.retest = true;
  retest.sweep.traces = thorough;
  use_flows(now, group, std::move(labels), retest);
  return retest;
}

// Witnesses are taken in turn, from other leaves where those are known.
Round witness_sweeps(const Situation& now) {
  const Fabric& fabric = now.fabric;
  const judge::PathQuestions& questions = now.diagnosis.path_questions;
  Round round{.max_concurrent = fabric.max_concurrent()};
  std::set<std::uint64_t> planned;
  std::size_t next = 0;
  for (const PortId port : questions.unlocated) {
    for (std::size_t tried = 0; tried < questions.witnesses.size(); ++tried) {
      const Link link{questions.witnesses[next++ % questions.witnesses.size()], port};
      const SweptLink* swept = now.flows.sweeps().find(link);
      const bool same_leaf = fabric.leaf_of(port) != 0 && fabric.leaf_of(port) == fabric.leaf_of(link.server);
      if (!fabric.on_one_rail(link) || !can_sweep(now, link) || (swept != nullptr && swept->sweeps > 0)) continue;
      if ((same_leaf && tried + 1 < questions.witnesses.size()) || !planned.insert(link.key()).second) continue;
      const std::size_t flow_count =
          flows_to_meet_every_uplink(fabric, link, nics_on_each_leaf(fabric, fabric.rail_of(port)));
      round.measurements.push_back(sweep_of(now, link, flow_count));
      break;
    }
  }
  return round;
}

std::uint8_t bursts_to_trust(const Situation& now, const Link& link) {
  return now.flows.sweeps().has_fitful_path(now.fabric.ports[link.server].rail) ? turns_against_losses : 1;
}

bool must_avoid_bad_paths(const Situation& now, const Measurement& made) {
  const Link link = now.fabric.link_of(made);
  const auto has_bad_path = [&](PortId port) { return now.flows.sweeps().has_bad_path(now.fabric.ports[port].rail); };
  return !made.is_check() && (has_bad_path(link.server) || has_bad_path(link.client)) && can_sweep(now, link);
}

// Of the link's group that has the most.
std::pair<const FlowGroup*, std::vector<std::uint16_t>> good_flows(const Situation& now, const Link& link) {
  std::pair<const FlowGroup*, std::vector<std::uint16_t>> most;
  const SweptLink* swept = now.flows.sweeps().find(link);
  if (swept == nullptr) return most;
  for (const FlowGroup& group : swept->groups) {
    std::vector<std::uint16_t> labels;
    for (const SweptFlow& flow : group.flows) {
      if (flow.state == FlowState::good && flow.good_bursts >= bursts_to_trust(now, link)) labels.push_back(flow.label);
    }
    if (labels.size() > most.second.size()) most = {&group, std::move(labels)};
  }
  return most;
}

}  // namespace

bool wants_sweep(const Fabric& fabric, const fabric::Rail& rail) {
  if (fabric.settings.paths) return *fabric.settings.paths > 0 && rail.needed && rail.ports.size() > 1;
  if (!rail.needed || fabric.coverage.across_rails || !fabric.is_routed(rail)) return false;
  return fabric.tcp || fabric.ports[rail.ports.front()].nic().is_rdma_on_ethernet();
}

std::vector<Round> path_checks(const Situation& now) {
  if (Round distant = distant_sweeps(now); !distant.measurements.empty()) return {std::move(distant)};
  const judge::PathQuestions& questions = now.diagnosis.path_questions;
  std::vector<Round> rounds;
  for (const judge::FlowRef& suspect : questions.lone_retests) rounds.push_back({{flow_retest(now, suspect)}});
  Round together{.max_concurrent = now.fabric.max_concurrent()};
  for (const judge::FlowRef& suspect : questions.retests) together.measurements.push_back(flow_retest(now, suspect));
  if (together.measurements.empty() && rounds.empty()) together = witness_sweeps(now);
  if (!together.measurements.empty()) rounds.push_back(std::move(together));
  return rounds;
}

std::vector<Measurement> sweeps_of_poor_links(const Situation& now) {
  std::vector<Measurement> sweeps;
  std::vector<std::uint32_t> planned(now.fabric.rails.size());
  std::set<std::uint64_t> links;
  for (const bool of_links : {true, false}) {
    for (const Conclusion& each : now.diagnosis.conclusions) {
      const bool accuses = each.cause == Cause::shortfall || each.cause == Cause::unconfirmed;
      if (!accuses || !each.shortfall || each.failed_retests == 0 || each.part == Part::path) continue;
      const Metric metric = each.shortfall->metric;
      const bool sweep_would_show = metric == Metric::bandwidth || metric == Metric::loss || each.shortfall->score == 0;
      if (!sweep_would_show || metric == Metric::reach || (each.part == Part::link) != of_links) continue;
      const Trial& poor = now.evidence.trials[each.shortfall->trial];
      const Link link = now.fabric.link_of(poor.measurement);
      const std::uint32_t rail = now.fabric.ports[link.server].rail;
      const bool room =
          now.flows.sweeps().late_sweeps(rail) + planned[rail] < (of_links ? most_poor_links : most_poor_nics);
      const SweptLink* swept = now.flows.sweeps().find(link);
      if (!room || !can_sweep(now, link) || now.flows.sweeps().has_bad_path(rail) ||
          (swept != nullptr && swept->sweeps > 0))
        continue;
      if (!links.insert(link.key()).second) continue;
      Measurement& sweep = sweeps.emplace_back(sweep_of(now, link, flows_of_a_poor_link));
      sweep.client_listens = poor.measurement.client_listens;
      sweep.flows = poor.outcome.flows;
      sweep.flows.labels.resize(std::min<std::size_t>(sweep.flows.labels.size(), flows_of_a_poor_link / 2));
      ++planned[rail];
    }
  }
  return sweeps;
}

Round search_for_good_flows(const Situation& now, const Round& round) {
  Round search{.max_concurrent = now.fabric.max_concurrent()};
  std::set<std::uint64_t> planned;
  for (const Measurement& made : round.measurements) {
    if (!must_avoid_bad_paths(now, made)) continue;
    const Link link = now.fabric.link_of(made);
    const SweptLink* swept = now.flows.sweeps().find(link);
    const bool hopeless = swept != nullptr && (swept->sweeps >= most_sweeps_of_a_link || swept->dead_sweeps > 0);
    if (hopeless || good_flows(now, link).second.size() >= made.qps || !planned.insert(link.key()).second) continue;
    const std::size_t flow_count = std::clamp<std::size_t>(std::size_t{4} * made.qps, flows_of_a_poor_link, most_flows);
    search.measurements.emplace_back(sweep_of(now, link, flow_count, bursts_to_trust(now, link))).client_listens =
        made.client_listens;
  }
  return search;
}

// Each round takes others, in case one that seemed good is not.
void choose_good_flows(const Situation& now, Round& round) {
  for (Measurement& made : round.measurements) {
    if (!must_avoid_bad_paths(now, made)) continue;
    auto [group, labels] = good_flows(now, now.fabric.link_of(made));
    if (group == nullptr) continue;
    std::rotate(labels.begin(), labels.begin() + std::size_t{now.evidence.rounds} * made.qps % labels.size(),
                labels.end());
    labels.resize(std::min<std::size_t>(labels.size(), made.qps));
    use_flows(now, *group, std::move(labels), made);
  }
}

}  // namespace rdma_probe::plan
