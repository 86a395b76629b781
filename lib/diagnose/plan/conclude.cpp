// Enters what the judge has found in the run's record.

#include <map>

#include "fabric/matching.hpp"
#include "judge/differences.hpp"
#include "judge/judge.hpp"
#include "judge/nccl.hpp"
#include "node/rates.hpp"
#include "plan/probe.hpp"
#include "plan/steps.hpp"

namespace rdma_probe::plan {
namespace {

// By the mean of the first latency test, as Mooncake does; where there is none, by the time that a bit takes.
void mark_matching(Probe& probe) {
  std::optional<Step> deciding;
  for (const Step& step : probe.workload.distinct_steps()) {
    if (step.headline && (!deciding || (is_latency(step.test) && !is_latency(deciding->test)))) deciding = step;
  }
  std::set<std::uint64_t> bad_links;
  for (const Conclusion& each : probe.diagnosis.conclusions) {
    if (each.severity == Severity::fault) bad_links.insert(fabric::Link{each.port, each.peer}.key());
  }
  const auto is_bad = [&](const fabric::Link& link) {
    const std::vector<NicStatus>& statuses = probe.diagnosis.statuses;
    return statuses[link.server] == NicStatus::bad || statuses[link.client] == NicStatus::bad ||
           bad_links.contains(link.key());
  };
  struct HostPair {
    std::vector<fabric::MatchCell> cells;
    std::vector<std::pair<NicRef, NicRef>> ends;
  };
  std::map<std::pair<std::uint32_t, std::uint32_t>, HostPair> host_pairs;
  const auto numa_node = [&](NicRef ref) { return probe.evidence.nic(ref).numa_node.value_or(-1); };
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
    for (const fabric::PartitionMatching& partition : fabric::match_per_numa_pair(entry.second.cells)) {
      for (const std::size_t cell : partition.cells) matched.insert(entry.second.ends[cell]);
    }
  }
  for (Trial& trial : probe.evidence.trials) {
    trial.matched = matched.contains({trial.measurement.server, trial.measurement.client});
  }
}

// The results show the checks that kept a planned link from being measured.
void separate_checks(RunRecord& run, const std::vector<std::uint32_t>& dead_links) {
  std::vector<bool> shown(run.trials.size());
  for (const std::uint32_t index : dead_links) shown[index] = true;
  run.checks.reserve(std::count_if(run.trials.begin(), run.trials.end(), is_check));
  std::size_t kept = 0;
  for (std::size_t index = 0; index < run.trials.size(); ++index) {
    Trial& trial = run.trials[index];
    if (is_check(trial)) {
      const bool not_made = trial.outcome.failure && !trial.outcome.failed_as(FailureKind::unreachable) &&
                            !trial.outcome.failed_as(FailureKind::broken);
      const bool stays =
          trial.measurement.purpose == Purpose::reach && (shown[index] || (not_made && !trial.measurement.retest));
      if (!stays) {
        run.checks.push_back(std::move(trial));
        continue;
      }
      run.checks.push_back(trial);
      trial.measurement.retest = false;
    }
    if (kept++ != index) run.trials[kept - 1] = std::move(trial);
  }
  run.trials.resize(kept);
}

// Whether it has a good NIC, and no other that a job would use.
bool has_good_nics(const Probe& probe, std::uint32_t node) {
  const std::vector<PortId>& ports = probe.fabric.ports_of[node];
  const auto is_good = [&](PortId port) { return probe.diagnosis.statuses[port] == NicStatus::good; };
  const auto is_fine = [&](PortId port) { return is_good(port) || !probe.fabric.needed(port); };
  return std::any_of(ports.begin(), ports.end(), is_good) && std::all_of(ports.begin(), ports.end(), is_fine);
}

}  // namespace

void Probe::record_diagnosis() {
  evidence.verdict = judge::give_verdict(fabric, diagnosis);
  for (Conclusion& each : judge::find_differences(fabric)) diagnosis.conclusions.push_back(std::move(each));
  for (const NicRef nic : evidence.nics()) evidence.summary(nic).status = NicStatus::unknown;
  for (PortId id = 0; id < fabric.ports.size(); ++id) {
    NicSummary& summary = evidence.summary(fabric.ports[id].ref);
    summary.listed |= fabric.ports[id].live() || fabric.needed(id) || diagnosis.statuses[id] == NicStatus::bad;
    if (summary.listed) summary.status = diagnosis.statuses[id];
  }
  const std::vector<bool> has_good_ranks =
      judge::nodes_proved_by_collectives(fabric, judge::observe_collectives(fabric));
  for (std::uint32_t node = 0; node < evidence.nodes.size(); ++node) {
    const bool proved = evidence.verdict == Verdict::healthy ||
                        (has_good_nics(*this, node) && (evidence.settings.mode != Mode::nccl || has_good_ranks[node]));
    evidence.nodes[node].standing = proved ? NicStatus::good : NicStatus::unknown;
  }
  for (const Conclusion& each : diagnosis.conclusions) {
    if (each.severity == Severity::untested && (each.part == Part::node || each.part == Part::nic))
      evidence.nodes[each.port != no_port ? fabric.node_of(each.port) : each.node].standing = NicStatus::unknown;
    if (each.severity != Severity::untested || !each.nccl || each.nccl->located) continue;
    for (const std::uint32_t node : each.nccl->nodes) evidence.nodes[node].standing = NicStatus::unknown;
  }
}

Extent Probe::extent() const {
  Extent covered{workload.adaptations(), diagnosis.recabled};
  covered.nic_limit = diagnosis.nic_limit;
  const judge::Leaves& leaves = flows.leaves();
  std::vector<bool> swept(fabric.ports.size());
  std::set<std::uint64_t> swept_links;
  for (const judge::SweepResult& sweep : flows.sweeps().all()) {
    if (sweep.loaded_count == 0) continue;
    covered.swept_flows += sweep.loaded_count;
    swept_links.insert(sweep.link.key());
    swept[leaves.of(sweep.link.server)] = swept[leaves.of(sweep.link.client)] = true;
  }
  covered.swept_links = swept_links.size();
  std::unordered_set<std::uint64_t> leaf_pairs;
  for (const judge::LinkRecord& record : flows.links()) {
    const Link& link = record.link;
    if (leaves.crosses(link) && flows.works(link.server) && flows.works(link.client))
      leaf_pairs.insert(Link{leaves.of(link.server), leaves.of(link.client)}.key());
  }
  covered.tried_leaf_pairs = leaf_pairs.size();
  for (const fabric::Rail& rail : fabric.rails) {
    std::set<judge::LeafId> working;
    const bool wanted = wants_sweep(fabric, rail);
    for (const PortId port : rail.ports) {
      if (flows.works(port)) working.insert(leaves.of(port));
      if (wanted && !swept[leaves.of(port)]) covered.unswept.push_back(port);
    }
    covered.leaf_pairs += fabric.coverage.several_peers ? working.size() * (working.size() - 1) / 2 : 0;
  }
  if (!covered.unswept.empty())
    covered.can_choose_paths = flows.labelled(covered.unswept.front()) || !flows.works(covered.unswept.front());
  return covered;
}

RunRecord Probe::take_record() {
  evidence.mode = pattern.mode;
  if (fabric.coverage.across_rails) mark_matching(*this);
  for (Trial& trial : evidence.trials) {
    const Link link = fabric.link_of(trial.measurement);
    if (fabric.on_one_rail(link)) trial.rail = fabric.ports[link.server].rail;
    for (const Side side : both_sides) {
      NicSummary& summary = evidence.summary(end_of(trial, side));
      summary.listed = true;
      if (!summary.rail) summary.rail = trial.rail;
      if (evidence.address_of(trial, side) != nullptr) summary.note_use(facts_of(trial, side).address.value_or(0));
    }
  }
  for (const NicRef ref : evidence.nics()) {
    if (evidence.nic(ref).is_rdma()) evidence.summary(ref).line_rate_gbps = node::line_rate_gbps(evidence.nic(ref));
  }
  separate_checks(evidence, diagnosis.dead_links);
  return std::move(evidence);
}

std::vector<Trial> trials_with_checks(const RunRecord& run) {
  if (!run.complete) return run.trials;
  std::vector<const Trial*> order;
  for (const Trial& check : run.checks) order.push_back(&check);
  for (const Trial& trial : run.trials) {
    if (!is_check(trial)) order.push_back(&trial);
  }
  std::stable_sort(order.begin(), order.end(), [](auto* a, auto* b) { return a->round < b->round; });
  std::vector<Trial> all;
  all.reserve(order.size());
  for (const Trial* trial : order) all.push_back(*trial);
  return all;
}

}  // namespace rdma_probe::plan
