// The ways between NICs and GPUs that a default run proves.

#include <algorithm>
#include <map>

#include "judge/steps.hpp"

namespace rdma_probe::judge {
namespace {

struct GpuPath {
  std::vector<std::uint32_t> trials;
  double host_gbps = 0;  // what the same NIC reached from host memory
  double gpu_gbps = 0;
};

std::map<PortId, GpuPath> gather_gpu_paths(const Draft& draft, bool inwards) {
  std::map<PortId, GpuPath> paths;
  for (const std::uint32_t index : draft.flows.gpu_paths()) {
    const Trial& trial = draft.evidence.trials[index];
    if ((trial.measurement.test == Test::read_bw) != inwards) continue;
    GpuPath& path = paths[draft.fabric.id_of(trial.measurement.client)];
    path.trials.push_back(index);
    path.gpu_gbps = std::max(path.gpu_gbps, trial.outcome.bandwidth_gbps.value_or(0));
  }
  for (const Trial& trial : draft.evidence.trials) {
    if (!is_primary(trial)) continue;
    for (const NicRef end : {trial.measurement.server, trial.measurement.client}) {
      const auto path = paths.find(draft.fabric.id_of(end));
      if (path != paths.end())
        path->second.host_gbps = std::max(path->second.host_gbps, trial.outcome.bandwidth_gbps.value_or(0));
    }
  }
  return paths;
}

bool is_under_one_switch(const Draft& draft, PortId port) {
  return draft.fabric.ports[port].entry->gpu_distance == PciDistance::pcie_switch;
}

// No good result makes up for changed data. Anything else must happen twice.
void judge_gpu_path(Draft& draft, PortId port, const GpuPath& path, double expected_gbps) {
  const std::uint32_t last = path.trials.back();
  const Outcome& outcome = draft.evidence.trials[last].outcome;
  const auto conclude = [&](Severity severity, Cause cause) {
    const auto says_so = [&](const Conclusion& each) { return each.port == port && each.cause == cause; };
    if (std::any_of(draft.diagnosis.conclusions.begin(), draft.diagnosis.conclusions.end(), says_so)) return;
    const PortId peer = draft.fabric.id_of(draft.evidence.trials[last].measurement.server);
    draft.add({severity,
               Part::nic,
               cause,
               port,
               peer,
               {},
               Shortfall{last, Metric::bandwidth, Yardstick::peers, path.gpu_gbps, expected_gbps}});
    if (severity == Severity::fault) draft.diagnosis.statuses[port] = NicStatus::bad;
  };
  if (outcome.failed_as(FailureKind::corrupt)) return conclude(Severity::fault, Cause::corrupt);
  const bool broke =
      path.gpu_gbps == 0 && (outcome.failed_as(FailureKind::broken) || outcome.failed_as(FailureKind::unreachable));
  const bool slow = path.gpu_gbps > 0 && path.gpu_gbps < draft.evidence.policy.slow_link_share * expected_gbps;
  if (!broke && !slow) return;
  if (path.trials.size() == 1) return draft.diagnosis.doubtful_gpu_paths.push_back(last);
  if (broke) return conclude(Severity::fault, Cause::broken_gpu_path);
  const bool excused = outcome.client.limit || outcome.client.foreign_gbps || outcome.server.foreign_gbps;
  if (!excused) conclude(Severity::warning, Cause::slow_gpu_path);
}

// Through the CPU a path is slow by design on many machines, so there it is only held against others of its kind.
void review_gpu_paths(Draft& draft, bool inwards) {
  const std::map<PortId, GpuPath> paths = gather_gpu_paths(draft, inwards);
  double best_through_cpu_gbps = 0;
  for (const auto& [port, path] : paths) {
    if (!is_under_one_switch(draft, port)) best_through_cpu_gbps = std::max(best_through_cpu_gbps, path.gpu_gbps);
  }
  for (const auto& [port, path] : paths) {
    judge_gpu_path(draft, port, path,
                   is_under_one_switch(draft, port) ? path.host_gbps : std::min(path.host_gbps, best_through_cpu_gbps));
  }
}

}  // namespace

void review_gpu_paths(Draft& draft) {
  if (draft.flows.gpu_paths().empty()) return;
  for (const bool inwards : {false, true}) review_gpu_paths(draft, inwards);
}

}  // namespace rdma_probe::judge
