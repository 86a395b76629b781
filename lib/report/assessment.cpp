#include "report/assessment.hpp"

#include <map>
#include <set>

#include "plan/matching.hpp"
#include "report/conclusions.hpp"

namespace rdma_probe::report {
namespace {

// By the mean of the first latency test, as Mooncake does; where there is none, by the time that a bit takes.
void mark_matching(plan::Probe& probe) {
  std::optional<plan::Step> deciding;
  for (const plan::Step& step : probe.workload.distinct_steps()) {
    if (step.headline && (!deciding || (is_latency(step.test) && !is_latency(deciding->test)))) deciding = step;
  }
  std::set<std::uint64_t> bad_links;
  for (const judge::Conclusion& each : probe.diagnosis.conclusions) {
    if (each.severity == judge::Severity::fault) bad_links.insert(fabric::Link{each.port, each.peer}.key());
  }
  const auto is_bad = [&](const fabric::Link& link) {
    const std::vector<NicStatus>& statuses = probe.diagnosis.statuses;
    return statuses[link.server] == NicStatus::bad || statuses[link.client] == NicStatus::bad ||
           bad_links.contains(link.key());
  };
  struct HostPair {
    std::vector<plan::MatchCell> cells;
    std::vector<std::pair<NicRef, NicRef>> ends;
  };
  std::map<std::pair<std::uint32_t, std::uint32_t>, HostPair> host_pairs;
  const auto numa_node = [&](NicRef ref) {
    return probe.fabric.nodes[ref.node].nics[ref.nic].nic.numa_node.value_or(-1);
  };
  for (const Trial& trial : probe.evidence.trials) {
    const Measurement& made = trial.measurement;
    const Outcome& outcome = trial.outcome;
    if (!deciding || !is_primary(trial) || made.test != deciding->test || made.size_bytes != deciding->size_bytes ||
        outcome.failure || is_bad(probe.fabric.link_of(made))) {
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
    for (const plan::PartitionMatching& partition : plan::match_per_numa_pair(entry.second.cells)) {
      for (const std::size_t cell : partition.cells) matched.insert(entry.second.ends[cell]);
    }
  }
  for (Trial& trial : probe.evidence.trials) {
    trial.matched = matched.contains({trial.measurement.server, trial.measurement.client});
  }
}

// The results show the checks that kept a planned link from being measured.
void separate_reach_checks(const plan::Probe& probe, Assessment& assessment) {
  std::vector<Trial>& trials = assessment.trials;
  std::vector<bool> shown(trials.size());
  for (const std::uint32_t index : probe.diagnosis.dead_links) shown[index] = true;
  std::size_t kept = 0;
  for (std::size_t index = 0; index < trials.size(); ++index) {
    Trial& trial = trials[index];
    if (trial.measurement.purpose == Purpose::path) {
      assessment.reach_checks.push_back(std::move(trial));
      continue;
    }
    if (trial.measurement.purpose == Purpose::reach) {
      assessment.reach_checks.push_back(trial);
      const std::optional<Failure>& failure = trial.outcome.failure;
      const bool not_made =
          failure && failure->kind != FailureKind::unreachable && failure->kind != FailureKind::broken;
      if (!shown[index] && (!not_made || trial.measurement.retest)) continue;
      trial.measurement.retest = false;
    }
    if (kept++ != index) trials[kept - 1] = std::move(trial);
  }
  trials.resize(kept);
}

}  // namespace

Assessment assess(const plan::Probe& probe) {
  const judge::Diagnosis& diagnosis = probe.diagnosis;
  Assessment assessment{.mode = probe.pattern.mode,
                        .verdict = diagnosis.verdict,
                        .rounds = probe.evidence.rounds,
                        .notes = run_notes(probe),
                        .settings = probe.evidence.settings,
                        .policy = probe.evidence.policy};
  // The gravest first, because a screen shows only the first few; then the larger parts; then by node.
  std::vector<const judge::Conclusion*> ordered;
  ordered.reserve(diagnosis.conclusions.size());
  for (const judge::Conclusion& each : diagnosis.conclusions) ordered.push_back(&each);
  const auto rank = [](const judge::Conclusion* each) {
    return std::tuple(each->severity, each->part < judge::Part::rail, each->port + 1);
  };
  std::stable_sort(ordered.begin(), ordered.end(), [&](auto a, auto b) { return rank(a) < rank(b); });
  for (const judge::Conclusion* each : ordered) {
    (each->severity == judge::Severity::fault ? assessment.findings : assessment.warnings)
        .push_back(describe_conclusion(probe, *each));
  }
  for (fabric::PortId id = 0; id < probe.fabric.ports.size(); ++id) {
    const fabric::Port& port = probe.fabric.ports[id];
    const NicStatus status = diagnosis.statuses[id];
    if (port.live() || probe.fabric.needed(id) || status == NicStatus::bad)
      assessment.selected.emplace_back(port.ref, status);
  }
  return assessment;
}

Assessment take_assessment(plan::Probe& probe) {
  Assessment assessment = assess(probe);
  if (probe.fabric.coverage.across_rails) mark_matching(probe);
  assessment.trials = std::move(probe.evidence.trials);
  assessment.timeline = std::move(probe.evidence.timeline);
  for (Trial& trial : assessment.trials) {
    const fabric::Link link = probe.fabric.link_of(trial.measurement);
    if (probe.fabric.on_one_rail(link)) trial.rail = probe.fabric.ports[link.server].rail;
  }
  separate_reach_checks(probe, assessment);
  return assessment;
}

}  // namespace rdma_probe::report
