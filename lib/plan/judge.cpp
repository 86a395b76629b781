#include "plan/judge.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "plan/inquiry.hpp"
#include "plan/whole_groups.hpp"

namespace rdma_probe::plan {
namespace {

constexpr double slow_gpu_path_share = 0.7;

// Changed data is proof enough without a retest. A NIC is named if it happened with more than one of its peers.
void judge_corruption(RunState& run, std::size_t from_trial) {
  std::vector<std::uint32_t> corrupt;
  std::map<PortId, std::set<PortId>> peers;
  const std::vector<Trial>& trials = run.ledger.trials();
  for (std::uint32_t index = from_trial; index < trials.size(); ++index) {
    const auto& failure = trials[index].outcome.failure;
    if (!failure || failure->kind != FailureKind::corrupt) continue;
    corrupt.push_back(index);
    const Link link = run.ledger.link_of(trials[index]);
    peers[link.server].insert(link.client);
    peers[link.client].insert(link.server);
  }
  for (const std::uint32_t index : corrupt) {
    const Link link = run.ledger.link_of(trials[index]);
    if (run.faults.condemned(link)) continue;
    Fault fault{link.client, link.server, Standing::confirmed, "corrupt", trials[index].outcome.failure->reason,
                {},          {index}};
    const bool client_repeats = peers[link.client].size() > 1;
    if (client_repeats != (peers[link.server].size() > 1)) {
      fault.port = client_repeats ? link.client : link.server;
      fault.peer.reset();
    }
    run.faults.add(std::move(fault));
  }
}

void warn_of_slow_gpu_paths(RunState& run, std::size_t first_pass_trials) {
  const std::vector<Trial>& trials = run.ledger.trials();
  const auto key_of = [](const Measurement& made) {
    return std::tuple(made.server, made.client, made.test, made.size_bytes);
  };
  std::map<decltype(key_of({})), double> host_gbps;
  for (std::size_t index = 0; index < first_pass_trials; ++index) {
    const Trial& trial = trials[index];
    if (trial.measurement.purpose != Purpose::host_baseline) continue;
    host_gbps[key_of(trial.measurement)] = trial.outcome.bandwidth_gbps.value_or(0);
  }
  std::unordered_set<std::uint64_t> warned;
  for (std::uint32_t index = 0; index < first_pass_trials; ++index) {
    const Outcome& outcome = trials[index].outcome;
    const auto host = host_gbps.find(key_of(trials[index].measurement));
    if (trials[index].measurement.purpose != Purpose::measure || host == host_gbps.end() || !outcome.bandwidth_gbps ||
        *outcome.bandwidth_gbps >= slow_gpu_path_share * host->second) {
      continue;
    }
    const Link link = run.ledger.link_of(trials[index]);
    if (!warned.insert(link.key()).second) continue;
    std::string reason = fmt::format(
        "{} reaches {:.4g} Gb/s on GPU memory against {:.4g} Gb/s on host memory; the usual causes are the distance "
        "from the NIC to the GPU, PCIe ACS being on, and an IOMMU that is not in pass-through",
        name_of(trials[index].measurement.test), *outcome.bandwidth_gbps, host->second);
    for (const auto& [port, gpu] : {std::pair{link.client, outcome.client.gpu}, {link.server, outcome.server.gpu}}) {
      if (gpu)
        reason +=
            fmt::format("; the distance from {} to GPU {} is {}", run.fabric.label(port), gpu->pci, gpu->distance);
    }
    run.faults.add({link.client, link.server, Standing::doubt, "slow-gpu-path", std::move(reason)});
  }
}

std::vector<Aspect> aspects_of(const Step& step, Mode mode) {
  std::vector<Aspect> aspects{is_latency(step.test) ? Aspect::median_latency : Aspect::bandwidth};
  if (step.headline && mode != Mode::matrix)
    aspects.push_back(is_latency(step.test) ? Aspect::least_latency : Aspect::loss);
  return aspects;
}

}  // namespace

void judge_measurements(RunState& run) {
  const std::size_t first_pass_trials = run.ledger.trials().size();
  judge_corruption(run, 0);
  std::vector<Step> steps = run.workload.distinct_steps();
  // Bandwidth tells the direction, so it has the first word.
  std::stable_partition(steps.begin(), steps.end(),
                        [](const Step& step) { return step.headline && !is_latency(step.test); });
  for (const Step& step : steps) {
    for (const Aspect aspect : aspects_of(step, run.fabric.mode)) {
      Series series(run, step, aspect, first_pass_trials);
      judge_whole_groups(run, series);
      hold_inquiry(run, series);
    }
  }
  judge_corruption(run, first_pass_trials);
  if (run.fabric.settings.gpu_memory) warn_of_slow_gpu_paths(run, first_pass_trials);
}

}  // namespace rdma_probe::plan
