// Turns collectives into observations. Each is held against like communicators, and against what the scan measured.

#include <cmath>
#include <map>

#include "base/statistics.hpp"
#include "judge/nccl.hpp"

namespace rdma_probe::judge {
namespace {

constexpr double gbytes_per_gigabit = 1.0 / 8;
// Of what its NICs carry, a healthy all-reduce keeps at least this much: NCCL may choose a tree, which is half as fast
// as a ring at large sizes.
constexpr double least_share_of_nics = 0.5;
// Above this NCCL's sockets are bound by the thread that serves them, and not by the link.
constexpr double most_socket_gbps = 2.5;

// What the usual NIC of the slowest rail carried one way.
std::optional<double> scanned_gbps(const fabric::Fabric& fabric) {
  std::map<std::uint32_t, std::vector<double>> by_rail;
  for (const Trial& trial : fabric.run.trials) {
    const PortId port = is_primary(trial) ? fabric.id_of(trial.measurement.client) : no_port;
    if (port != no_port && trial.outcome.bandwidth_gbps && fabric.needed(port))
      by_rail[fabric.ports[port].rail].push_back(*trial.outcome.bandwidth_gbps);
  }
  std::optional<double> least;
  for (auto& rail : by_rail) least = std::min(least.value_or(HUGE_VAL), quantile(rail.second, 0.5));
  return least && fabric.settings.bidirectional ? *least / 2 : least;
}

class Observer {
 public:
  explicit Observer(const fabric::Fabric& fabric)
      : fabric_(fabric), run_(fabric.run), scanned_gbps_(scanned_gbps(fabric)) {
    const NamedNics named(run_);
    // Each rank counts once, with its best, or a bad one's retests would pull the baseline down to it.
    std::map<Kind, std::unordered_map<std::uint64_t, double>> best;
    for (const Collective& collective : run_.collectives) {
      Nodes& nodes = nodes_.emplace_back();
      for (const std::string& name : collective.nodes) {
        if (const auto node = named.node(name); node && run_.nodes[*node].nccl) nodes.push_back(*node);
      }
      if (nodes.empty() || !collective.bus_gbytes_per_s) continue;
      auto& peers = best[kind_of(collective, nodes, collective.split)];
      for (const std::uint64_t node : nodes) {
        double& own = peers[node << 32 | collective.gpu.value_or(0)];
        own = std::max(own, *collective.bus_gbytes_per_s);
      }
    }
    for (const auto& [kind, peers] : best) {
      std::vector<double> figures;
      figures.reserve(peers.size());
      for (const auto& each : peers) figures.push_back(each.second);
      // The better quarter sets it, so that it holds with one good communicator beside one bad.
      baselines_[kind] = at_rank(figures, figures.size() - 1 - (figures.size() - 1) / 4);
    }
  }

  std::vector<CollectiveFamily> families() const {
    std::map<std::pair<CollectiveScope, std::optional<std::uint32_t>>, std::vector<CollectiveResult>> by_family;
    std::map<std::tuple<std::uint32_t, CollectiveScope, std::optional<std::uint32_t>, Nodes>, std::size_t> places;
    for (std::uint32_t index = 0; index < run_.collectives.size(); ++index) {
      const Collective& collective = run_.collectives[index];
      if (nodes_[index].empty()) continue;
      std::vector<CollectiveResult>& results = by_family[{collective.scope, collective.gpu}];
      const auto [place, is_new] =
          places.try_emplace({collective.round, collective.scope, collective.gpu, nodes_[index]}, results.size());
      CollectiveResult result = observe(index);
      if (is_new)
        results.push_back(std::move(result));
      else if (collective.error_kind)
        results[place->second] = std::move(result);
    }
    std::vector<CollectiveFamily> all;
    all.reserve(by_family.size());
    for (auto& [key, results] : by_family) all.push_back({key.first, key.second, std::move(results)});
    return all;
  }

 private:
  using Nodes = std::vector<std::uint32_t>;
  // Communicators of one kind should do alike.
  using Kind = std::tuple<Operation, CollectiveScope, std::vector<std::uint32_t>, std::uint32_t, bool>;

  // A GPU that is far from its NIC does without GPUDirect, and is slower by design. Whole rails are peers at any size.
  Kind kind_of(const Collective& collective, const Nodes& nodes, bool split) const {
    if (!collective.gpu) {
      Nodes layouts;
      for (const std::uint32_t node : nodes) layouts.push_back(layouts_[node]);
      std::sort(layouts.begin(), layouts.end());
      return {collective.operation, collective.scope, std::move(layouts), 0, false};
    }
    const std::vector<NcclGpu>& gpus = run_.nodes[nodes.front()].nccl->gpus;
    return {collective.operation, collective.scope, Nodes(split ? nodes.size() : 0),
            collective.nics_per_node.value_or(0),
            *collective.gpu < gpus.size() && gpus[*collective.gpu].gpudirect == true};
  }

  double baseline_of(const Kind& kind) const {
    const auto found = baselines_.find(kind);
    return found == baselines_.end() ? 0 : found->second;
  }

  // What an all-reduce over these nodes could reach, or 0. Over the whole job the links inside a node limit it too.
  double attainable(const Collective& collective, const Nodes& nodes) const {
    if (!scanned_gbps_ || nodes.size() < 2) return 0;
    double most = HUGE_VAL;
    for (const std::uint32_t node : nodes) {
      const NcclUse& use = *run_.nodes[node].nccl;
      if (use.uses_sockets() && !fabric_.tcp) return 0;
      const auto ranks = static_cast<std::uint32_t>(collective.gpu ? 1 : use.gpus.size());
      const double gbps = use.uses_sockets() ? std::min(*scanned_gbps_, most_socket_gbps)
                                             : *scanned_gbps_ * std::min(collective.nics_per_node.value_or(0), ranks);
      most = std::min(most, gbps * gbytes_per_gigabit);
      if (ranks > 1) most = std::min(most, baseline_of(kind_of({.scope = CollectiveScope::node}, {node}, false)));
    }
    return most;
  }

  // Each rank has a thread that spins to serve its NIC.
  bool lacks_cores(const Collective& collective, const Nodes& nodes) const {
    return collective.scope == CollectiveScope::job && std::any_of(nodes.begin(), nodes.end(), [&](std::uint32_t node) {
             return run_.nodes[node].cores < run_.nodes[node].nccl->gpus.size();
           });
  }

  // The rate of all-to-all depends on how the fabric is oversubscribed, so only its data is judged.
  CollectiveResult observe(std::uint32_t index) const {
    const Collective& collective = run_.collectives[index];
    CollectiveResult result{index, nodes_[index]};
    if (collective.error_kind) {
      result.abandoned = collective.error_kind != FailureKind::broken && collective.error_kind != FailureKind::corrupt;
      result.poor = result.doubtful = !result.abandoned;
      result.share = 0;
    }
    if (!collective.bus_gbytes_per_s || collective.operation != Operation::all_reduce) return result;
    double by_peers = baseline_of(kind_of(collective, result.nodes, collective.split));
    if (collective.scope == CollectiveScope::rail)
      by_peers = std::max(by_peers, baseline_of(kind_of(collective, result.nodes, false)));
    const double most = attainable(collective, result.nodes);
    const double baseline = std::max(by_peers, most * least_share_of_nics);
    if (baseline <= 0) return result;
    const double limit = run_.policy.slow_link_share;
    result.doubtful = *collective.bus_gbytes_per_s < limit * std::max(baseline, most);
    if (result.doubtful && lacks_cores(collective, result.nodes))
      return {.collective = index, .nodes = nodes_[index], .starved = true};
    result.baseline_gbytes_per_s = baseline;
    result.yardstick = baseline == by_peers ? Yardstick::peers : Yardstick::estimate;
    result.share = *collective.bus_gbytes_per_s / baseline;
    result.poor = result.share < limit;
    return result;
  }

  const fabric::Fabric& fabric_;
  const RunRecord& run_;
  std::optional<double> scanned_gbps_;
  std::vector<std::uint32_t> layouts_ = gpu_layouts(run_);
  std::vector<Nodes> nodes_;  // of each collective
  std::map<Kind, double> baselines_;
};

}  // namespace

std::vector<CollectiveFamily> observe_collectives(const fabric::Fabric& fabric) {
  return fabric.run.collectives.empty() ? std::vector<CollectiveFamily>() : Observer(fabric).families();
}

std::vector<bool> nodes_fit_for_collectives(const fabric::Fabric& fabric, const std::vector<Conclusion>& conclusions) {
  std::vector<bool> fit(fabric.nodes.size());
  for (std::size_t node = 0; node < fit.size(); ++node) {
    const Inventory& own = fabric.nodes[node];
    fit[node] = !own.absence && own.nccl && !own.nccl->error && !own.nccl->gpus.empty();
  }
  for (const Conclusion& each : conclusions) {
    const bool has_other_version = each.nccl && each.cause == Cause::differs;
    // It is worth knowing what sockets cost.
    const bool all_use_sockets = each.part == Part::fabric && each.cause == Cause::rdma_unused;
    if ((each.severity != Severity::fault && !has_other_version) || all_use_sockets ||
        (each.nccl && !each.nccl->located))
      continue;
    if (is_shared(each.part)) return std::vector<bool>(fit.size());
    fit[each.port != no_port ? fabric.node_of(each.port) : each.node] = false;
    if (each.part == Part::link) fit[fabric.node_of(each.peer)] = false;
  }
  return fit;
}

std::vector<bool> nodes_proved_by_collectives(const fabric::Fabric& fabric,
                                              const std::vector<CollectiveFamily>& families) {
  std::vector<bool> proved(fabric.nodes.size());
  const CollectiveScope widest = fabric.single_node() ? CollectiveScope::node : CollectiveScope::job;
  for (const CollectiveFamily& family : families) {
    for (const CollectiveResult& result : family.results) {
      if (family.scope != widest || fabric.run.collectives[result.collective].split) continue;
      for (const std::uint32_t node : result.nodes) proved[node] = !result.poor && !result.abandoned;
    }
  }
  return proved;
}

}  // namespace rdma_probe::judge
