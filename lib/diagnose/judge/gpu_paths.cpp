// The ways between NICs and GPUs. Host memory has shown the NICs and their peers to be good, so a result crosses only
// that one path, and its node.

#include <map>
#include <set>

#include "judge/steps.hpp"

namespace rdma_probe::judge {
namespace {

enum GpuPart : std::uint8_t { one_path, all_paths };

struct GpuResult {
  std::uint32_t trial = 0;
  PortId port = no_port;
  std::uint32_t way = 0;  // 1 into the GPU
  double gbps = 0;
  double expected_gbps = 0;
  std::optional<Cause> trouble;
};

// Through the CPU a path is slow by design on many machines, so there it is only held against others of its kind. So
// is a read, which some cards do more slowly than the writes that host memory was measured with.
std::vector<GpuResult> gather_gpu_results(const Draft& draft) {
  const Fabric& fabric = draft.fabric;
  const auto is_near = [&](PortId port) { return fabric.ports[port].entry->gpu_distance == PciDistance::pcie_switch; };
  std::vector<double> host_gbps(fabric.ports.size());
  for (const Trial& trial : draft.evidence.trials) {
    const Link link = fabric.link_of(trial.measurement);
    for (const PortId port : {link.server, link.client}) {
      if (is_primary(trial) && port != no_port)
        host_gbps[port] = std::max(host_gbps[port], trial.outcome.bandwidth_gbps.value_or(0));
    }
  }
  std::vector<GpuResult> results;
  std::map<std::pair<bool, std::uint32_t>, double> best_of_kind_gbps;
  for (const std::uint32_t index : draft.flows.gpu_paths()) {
    const Trial& trial = draft.evidence.trials[index];
    const GpuResult& result = results.emplace_back(GpuResult{index, fabric.id_of(trial.measurement.client),
                                                             trial.measurement.test == Test::read_bw ? 1U : 0U,
                                                             trial.outcome.bandwidth_gbps.value_or(0)});
    double& best_gbps = best_of_kind_gbps[{is_near(result.port), result.way}];
    best_gbps = std::max(best_gbps, result.gbps);
  }
  for (GpuResult& result : results) {
    const Outcome& outcome = draft.evidence.trials[result.trial].outcome;
    result.expected_gbps = host_gbps[result.port];
    if (!is_near(result.port) || result.way == 1)
      result.expected_gbps = std::min(result.expected_gbps, best_of_kind_gbps[{is_near(result.port), result.way}]);
    if (outcome.failed_as(FailureKind::corrupt)) result.trouble = Cause::corrupt;
    if (outcome.failed_as(FailureKind::broken) || outcome.failed_as(FailureKind::unreachable))
      result.trouble = Cause::broken_gpu_path;
    if (result.gbps > 0 && result.gbps < draft.evidence.policy.slow_link_share * result.expected_gbps)
      result.trouble = Cause::slow_gpu_path;
  }
  return results;
}

std::vector<Suspect> explain_trouble(const Draft& draft, const std::vector<GpuResult>& results, Cause trouble) {
  std::map<std::uint32_t, std::set<PortId>> paths_of_node;
  for (const GpuResult& result : results) paths_of_node[draft.fabric.node_of(result.port)].insert(result.port);
  Search search = draft.search();
  for (std::uint32_t index = 0; index < results.size(); ++index) {
    const GpuResult& result = results[index];
    if (result.trouble != trouble) continue;
    const Trial& trial = draft.evidence.trials[result.trial];
    const bool held_back = result.gbps > 0 && (trial.outcome.client.limit || trial.outcome.client.foreign_gbps ||
                                               trial.outcome.server.foreign_gbps);
    search.add_poor({.source = index,
                     .attempt = index,
                     .surprise = surprise_of(0),
                     .retest = trial.measurement.retest,
                     .rival = held_back ? std::optional(Cause::limited) : std::nullopt});
    search.crosses({one_path, 2 * result.port + result.way}, {});
    const auto count = static_cast<std::uint32_t>(paths_of_node[draft.fabric.node_of(result.port)].size());
    if (count > 1)
      search.crosses({all_paths, 2 * draft.fabric.node_of(result.port) + result.way},
                     {.least_members = count, .size = 1}, result.port);
  }
  for (const GpuResult& result : results) {
    if (trouble == Cause::corrupt || result.gbps == 0 || result.trouble == trouble) continue;
    search.add_good({one_path, 2 * result.port + result.way}, beyond_luck_count);
    search.add_good({all_paths, 2 * draft.fabric.node_of(result.port) + result.way}, beyond_luck_count);
  }
  return search.explain();
}

// No good result makes up for changed data. Anything else must happen twice.
void conclude_of_trouble(Draft& draft, const std::vector<GpuResult>& results, Cause trouble) {
  std::set<PortId> named;
  for (const Suspect& suspect : explain_trouble(draft, results, trouble)) {
    const GpuResult& example = results[suspect.example];
    std::set<PortId> ports;
    for (const std::uint32_t source : suspect.sources) ports.insert(results[source].port);
    if (trouble != Cause::corrupt && suspect.failed_retests + suspect.excused_retests == 0) {
      for (const std::uint32_t source : suspect.sources)
        draft.diagnosis.doubtful_gpu_paths.push_back(results[source].trial);
      continue;
    }
    if (suspect.rival || named.contains(example.port) || draft.is_accounted_for(example.port)) continue;
    named.insert(ports.begin(), ports.end());
    const PortId peer = draft.fabric.id_of(draft.evidence.trials[example.trial].measurement.server);
    Conclusion made{trouble == Cause::slow_gpu_path ? Severity::warning : Severity::fault,
                    suspect.part.kind == all_paths ? Part::node : Part::nic,
                    trouble,
                    example.port,
                    peer,
                    {},
                    Shortfall{example.trial, Metric::bandwidth, Yardstick::peers, example.gbps, example.expected_gbps}};
    if (made.part == Part::node) made.members.assign(ports.begin(), ports.end());
    draft.name(std::move(made));
  }
}

// In a run on GPU memory both ends are on a GPU, so this can only point to the link.
void warn_of_slow_gpu_memory(Draft& draft) {
  const std::vector<Trial>& trials = draft.evidence.trials;
  const auto key_of = [](const Measurement& made) {
    return std::tuple(made.server, made.client, made.test, made.size_bytes);
  };
  std::map<decltype(key_of({})), double> host_gbps;
  for (const Trial& trial : trials) {
    if (trial.measurement.purpose != Purpose::host_baseline || trial.measurement.retest) continue;
    host_gbps[key_of(trial.measurement)] = trial.outcome.bandwidth_gbps.value_or(0);
  }
  std::set<std::uint64_t> warned;
  for (std::uint32_t index = 0; index < trials.size(); ++index) {
    const Measurement& made = trials[index].measurement;
    const std::optional<double> gbps = trials[index].outcome.bandwidth_gbps;
    const auto host = host_gbps.find(key_of(made));
    if (!is_primary(trials[index]) || host == host_gbps.end() || !gbps) continue;
    const Link link = draft.fabric.link_of(made);
    if (link.server == no_port || link.client == no_port || !draft.good(link.server) || !draft.good(link.client))
      continue;
    if (*gbps >= draft.evidence.policy.slow_link_share * host->second || !warned.insert(link.key()).second) continue;
    draft.add({Severity::warning,
               link.server == link.client ? Part::nic : Part::link,
               Cause::slow_gpu_path,
               link.client,
               link.server,
               {},
               Shortfall{index, Metric::bandwidth, Yardstick::peers, *gbps, host->second}});
  }
}

}  // namespace

void explain_gpu_paths(Draft& draft) {
  if (draft.evidence.settings.gpu_memory) warn_of_slow_gpu_memory(draft);
  if (draft.flows.gpu_paths().empty()) return;
  const std::vector<GpuResult> results = gather_gpu_results(draft);
  for (const Cause trouble : {Cause::corrupt, Cause::broken_gpu_path, Cause::slow_gpu_path})
    conclude_of_trouble(draft, results, trouble);
}

}  // namespace rdma_probe::judge
