#include <algorithm>
#include <map>

#include "plan/steps.hpp"

namespace rdma_probe::plan {
namespace {

bool is_good(const Situation& now, PortId port) { return now.diagnosis.statuses[port] == NicStatus::good; }

// The port's best bandwidth result with a good peer.
std::map<PortId, const Trial*> best_host_results(const Situation& now) {
  std::map<PortId, const Trial*> best;
  for (const Trial& trial : now.evidence.trials) {
    if (!is_primary(trial) || !trial.outcome.bandwidth_gbps) continue;
    const Link link = now.fabric.link_of(trial.measurement);
    if (!is_good(now, link.server) || !is_good(now, link.client)) continue;
    for (const PortId port : {link.server, link.client}) {
      const Trial*& known = best[port];
      if (known == nullptr || known->outcome.bandwidth_gbps < trial.outcome.bandwidth_gbps) known = &trial;
    }
  }
  return best;
}

// With the payload going the other way. Only a read moves it to the client.
std::optional<Measurement> opposite_of(const Fabric& fabric, Measurement check) {
  const Link link = fabric.link_of(check);
  const NicAbilities& ours = fabric.ports[link.client].entry->abilities;
  const NicAbilities& theirs = fabric.ports[link.server].entry->abilities;
  if (!ours.read || !theirs.read) return std::nullopt;
  check.test = check.test != Test::read_bw  ? Test::read_bw
               : ours.write && theirs.write ? Test::write_bw
                                            : Test::send_bw;
  for (const NicAbilities* can : {&ours, &theirs}) {
    const auto most_bytes = check.test == Test::send_bw ? can->max_send_bytes : can->max_rdma_bytes;
    check.size_bytes = std::min(check.size_bytes, most_bytes.value_or(check.size_bytes));
  }
  return check;
}

}  // namespace

// Only the client's end is on a GPU, so whatever goes wrong beyond what host memory showed is that one path's doing.
std::vector<Measurement> gpu_path_checks(const Situation& now) {
  const Fabric& fabric = now.fabric;
  std::vector<Measurement> checks;
  for (const std::uint32_t trial : now.diagnosis.doubtful_gpu_paths) {
    checks.emplace_back(now.evidence.trials[trial].measurement).retest = true;
  }
  const auto has_gpus = [](const Inventory& node) { return node.proves_gpu_paths; };
  if (fabric.tcp || !now.flows.gpu_paths().empty() ||
      std::none_of(fabric.nodes.begin(), fabric.nodes.end(), has_gpus)) {
    return checks;
  }
  std::vector<Measurement> opposites;
  for (const auto& [port, trial] : best_host_results(now)) {
    if (!has_gpus(fabric.nodes[fabric.node_of(port)]) || !fabric.ports[port].entry->gpu_distance ||
        !fabric.needed(port))
      continue;
    Measurement& check = checks.emplace_back(trial->measurement);
    if (check.client != fabric.ports[port].ref) std::swap(check.client, check.server);
    check.purpose = Purpose::gpu_path;
    check.quick = now.workload.is_quick(check.purpose);
    check.duplex = false;
    if (const auto opposite = opposite_of(fabric, check)) opposites.push_back(*opposite);
  }
  checks.insert(checks.end(), opposites.begin(), opposites.end());
  return checks;
}

}  // namespace rdma_probe::plan
