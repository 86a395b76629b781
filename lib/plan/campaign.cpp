#include "plan/campaign.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "plan/coverage.hpp"
#include "plan/findings.hpp"
#include "plan/judge.hpp"
#include "plan/matching.hpp"
#include "plan/norms.hpp"
#include "plan/rails.hpp"
#include "plan/reach.hpp"
#include "plan/schedule.hpp"
#include "plan/selection.hpp"

namespace rdma_probe::plan {
namespace {

using LinkIterator = std::vector<Link>::const_iterator;

// In an order that lets everything within a phase and direction run at once.
void add_phase(RunState& run, LinkIterator first, LinkIterator last, Round& round) {
  for (const Step& step : run.workload.distinct_steps()) {
    const bool both_ways =
        measures_both_ways(run.fabric) && !is_latency(step.test) && !run.fabric.settings.bidirectional;
    for (int way = 0; way < (both_ways ? 2 : 1); ++way) {
      for (auto link = first; link != last; ++link) {
        const std::vector<Step>& steps = run.workload.steps_of(*link);
        if (run.ledger.lost(*link) || std::find(steps.begin(), steps.end(), step) == steps.end()) continue;
        round.measurements.push_back(
            run.workload.measurement(way == 0 ? *link : Link{link->client, link->server}, step));
      }
    }
  }
}

void measure_links(RunState& run, const std::vector<Link>& links) {
  std::size_t most_trials = 0;
  for (const Link& link : links) {
    for (const Step& step : run.workload.steps_of(link)) most_trials += is_latency(step.test) ? 1 : 2;
  }
  run.ledger.reserve(most_trials);

  for (auto first = links.begin(); first != links.end();) {
    Round round{.max_concurrent = run.fabric.mode == Mode::matrix ? 1 : run.fabric.settings.max_concurrent};
    for (const std::uint32_t number = first->round; first != links.end() && first->round == number;) {
      const auto last = std::upper_bound(first, links.end(), *first, runs_before);
      add_phase(run, first, last, round);
      first = last;
    }
    std::vector<Outcome> outcomes = run.ledger.run(round);
    for (std::size_t i = 0; i < outcomes.size(); ++i) run.ledger.keep(round.measurements[i], std::move(outcomes[i]));
  }
}

// By the mean of the first latency test, as Mooncake does; where there is none, by the time that a bit takes.
void mark_matching(const RunState& run, std::vector<Trial>& trials) {
  std::optional<Step> deciding;
  for (const Step& step : run.workload.distinct_steps()) {
    if (step.headline && (!deciding || (is_latency(step.test) && !is_latency(deciding->test)))) deciding = step;
  }
  struct HostPair {
    std::vector<MatchCell> cells;
    std::vector<std::pair<NicRef, NicRef>> ends;
  };
  std::map<std::pair<std::uint32_t, std::uint32_t>, HostPair> host_pairs;
  const auto numa_node = [&](NicRef ref) {
    return run.fabric.nodes[ref.node].nics[ref.nic].nic.numa_node.value_or(-1);
  };
  for (const Trial& trial : trials) {
    const Measurement& made = trial.measurement;
    const Outcome& outcome = trial.outcome;
    if (!deciding || made.purpose != Purpose::measure || made.test != deciding->test ||
        made.size_bytes != deciding->size_bytes || outcome.failure || run.faults.condemned(run.ledger.link_of(trial))) {
      continue;
    }
    HostPair& hosts = host_pairs[{made.server.node, made.client.node}];
    hosts.ends.emplace_back(made.server, made.client);
    hosts.cells.push_back({std::to_string(made.client.nic), std::to_string(made.server.nic), numa_node(made.client),
                           numa_node(made.server),
                           outcome.latency_us ? outcome.latency_us->mean : 1 / outcome.bandwidth_gbps.value_or(0)});
  }
  std::set<std::pair<NicRef, NicRef>> matched;
  for (const auto& entry : host_pairs) {
    for (const PartitionMatching& partition : match_per_numa_pair(entry.second.cells)) {
      for (const std::size_t cell : partition.cells) matched.insert(entry.second.ends[cell]);
    }
  }
  for (Trial& trial : trials) trial.matched = matched.contains({trial.measurement.server, trial.measurement.client});
}

std::vector<NicRef> selected_nics(const RunState& run) {
  std::vector<NicRef> selected;
  for (PortId id = 0; id < run.fabric.ports.size(); ++id) {
    if (run.takes_part(id)) selected.push_back(run.fabric.ports[id].ref);
  }
  return selected;
}

}  // namespace

Assessment assess_fabric(const PlanSettings& settings, const std::vector<Inventory>& nodes, const RunRound& run_round) {
  Remarks remarks;
  for (const Inventory& node : nodes) {
    if (node.absence) remarks.could_not_test(about_node(node.name, node.absence->code, node.absence->reason));
  }
  Fabric fabric(settings, nodes);
  select_ports(fabric, remarks);
  propose_rails(fabric, remarks);
  group_like_ports(fabric);

  RunState run(fabric, run_round, remarks);
  review_coverage(fabric, run.faults, remarks);
  std::vector<Link> checked = propose_links(fabric);
  // A test that cannot run is refused before any traffic.
  for (const Link& link : checked) run.workload.steps_of(link);
  if (fabric.single_node() && !checked.empty()) {
    remarks.note("With one node each NIC was tested against itself, so no cable was exercised.");
  }

  const std::vector<Link> working = settle_reachability(run, checked);
  measure_links(run, working);
  judge_measurements(run);
  checked.insert(checked.end(), working.begin(), working.end());
  write_findings(run, checked);

  Assessment assessment{.mode = fabric.mode, .selected = selected_nics(run)};
  run.ledger.close(assessment);
  if (fabric.mode == Mode::matrix) mark_matching(run, assessment.trials);
  remarks.conclude(assessment);
  return assessment;
}

}  // namespace rdma_probe::plan
