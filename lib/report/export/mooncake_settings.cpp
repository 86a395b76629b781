#include <algorithm>
#include <map>
#include <set>

#include "base/error.hpp"
#include "base/json_writer.hpp"
#include "base/text.hpp"
#include "fabric/matching.hpp"
#include "report/export/healthy_nics.hpp"
#include "report/export/nic_exports.hpp"
#include "report/figures.hpp"

namespace rdma_probe::report {
namespace {

// Exactly two arrays: the preferred devices, then the rest.
using Priorities = std::array<std::vector<std::string>, 2>;

template <class Prefers>
Priorities priority_lists(const std::vector<const Nic*>& devices, Prefers prefers) {
  Priorities lists;
  for (const Nic* device : devices) lists[prefers(*device) ? 0 : 1].push_back(device->name);
  return lists;
}

std::string priority_matrix(const RunRecord& report, const HealthyNics& healthy, std::uint32_t node) {
  std::vector<const Nic*> devices;
  std::set<std::string_view> names;
  std::set<int> numa_nodes;
  for (const NicRef nic : report.nics_of(node)) {
    const Nic& device = report.nic(nic);
    numa_nodes.insert(std::max(device.numa_node.value_or(0), 0));
    if (healthy.contains(nic) && names.insert(device.name).second) devices.push_back(&device);
  }
  std::map<std::string, Priorities, decltype(&natural_less)> matrix(natural_less);
  for (const int numa_node : numa_nodes) {
    matrix[fmt::format("cpu:{}", numa_node)] = priority_lists(
        devices, [&](const Nic& device) { return std::max(device.numa_node.value_or(0), 0) == numa_node; });
  }
  const std::vector<InventoryGpu>& gpus = report.nodes[node].gpus;
  for (std::size_t i = 0; i < gpus.size(); ++i) {
    matrix[fmt::format("cuda:{}", i)] = priority_lists(devices, [&](const Nic& device) {
      return std::find(gpus[i].nics.begin(), gpus[i].nics.end(), device.name) != gpus[i].nics.end();
    });
  }
  return json_text(matrix);
}

struct RailEvidence {
  bool worked = false;
  bool bad = false;
  double latency_sum_us = 0;
  std::size_t latencies = 0;
};

using DevicePair = std::pair<std::string, std::string>;  // local, remote

bool link_is_named(const RunRecord& report, const Finding& finding, NicRef one, NicRef other) {
  return finding.peer && finding.node == report.nodes[one.node].name && finding.device == report.nic(one).name &&
         finding.peer->node == report.nodes[other.node].name && finding.peer->device == report.nic(other).name;
}

// The file has no host key, so a pair of names is usable only if it was good wherever it was tried.
std::map<DevicePair, RailEvidence> weigh_rails(const RunRecord& report, const std::optional<std::string>& node,
                                               std::vector<std::string>& warnings) {
  const HealthyNics healthy(report);
  if (node) healthy.usable_nodes(node, warnings);
  std::vector<std::string> of_peers;
  const std::vector<std::uint32_t> usable = healthy.usable_nodes(std::nullopt, node ? of_peers : warnings);
  const auto is_usable = [&](NicRef nic) { return std::binary_search(usable.begin(), usable.end(), nic.node); };
  const std::vector<FigureSeries> series = headline_series(report);
  std::vector<Finding> links = report.findings;
  std::erase_if(links, [](const Finding& finding) { return finding.kind != FindingKind::link; });
  std::map<DevicePair, RailEvidence> rails;
  for (const Trial& trial : report.trials) {
    NicRef local = trial.measurement.client;
    NicRef remote = trial.measurement.server;
    if (node && report.nodes[local.node].name != *node) std::swap(local, remote);
    if ((node && report.nodes[local.node].name != *node) || !is_usable(local) || !is_usable(remote)) continue;
    RailEvidence& rail = rails[{report.nic(local).name, report.nic(remote).name}];
    const auto names_link = [&](const Finding& link) {
      return link_is_named(report, link, local, remote) || link_is_named(report, link, remote, local);
    };
    rail.bad = rail.bad || !healthy.contains(local) || !healthy.contains(remote) ||
               std::any_of(links.begin(), links.end(), names_link);
    rail.worked = rail.worked || figure_of(trial);
    if (trial.outcome.latency_us && belongs_to(trial, series.back())) {
      rail.latency_sum_us += trial.outcome.latency_us->mean;
      ++rail.latencies;
    }
  }
  return rails;
}

// One to one as far as that goes; a local NIC that is left over shares its fastest remote one.
std::map<std::string, const fabric::MatchCell*> preferred_remotes(const std::vector<fabric::MatchCell>& cells) {
  std::map<std::string, const fabric::MatchCell*> preferred;
  for (const fabric::MatchCell& cell : cells) {
    const fabric::MatchCell*& best = preferred[cell.source];
    if (best == nullptr || cell.latency_us < best->latency_us) best = &cell;
  }
  for (const fabric::PartitionMatching& partition : fabric::match_per_numa_pair(cells)) {
    for (const std::size_t index : partition.cells) preferred[cells[index].source] = &cells[index];
  }
  return preferred;
}

}  // namespace

std::string export_mooncake_nics(const RunRecord& report, const std::optional<std::string>& node,
                                 std::vector<std::string>& warnings) {
  HealthyNics healthy(report);
  const std::vector<std::uint32_t> nodes = healthy.usable_nodes(node, warnings);
  healthy.keep_common(nodes, warnings);
  std::string matrix = priority_matrix(report, healthy, nodes.front());
  for (const std::uint32_t other : nodes) {
    if (priority_matrix(report, healthy, other) == matrix) continue;
    throw UsageError("{} and {} need different priority matrices; choose one with --node NAME",
                     report.nodes[nodes.front()].name, report.nodes[other].name);
  }
  return matrix;
}

std::string export_tent_rails(const RunRecord& report, const std::optional<std::string>& node,
                              std::vector<std::string>& warnings) {
  constexpr double unmeasured_us = 1e6;
  std::vector<fabric::MatchCell> cells;
  for (const auto& [names, rail] : weigh_rails(report, node, warnings)) {
    if (!rail.worked || rail.bad) continue;
    const double latency_us = rail.latencies > 0 ? rail.latency_sum_us / rail.latencies : unmeasured_us;
    cells.push_back({.source = names.first, .destination = names.second, .latency_us = latency_us});
  }
  if (cells.empty()) throw Error("no pair of devices is healthy on every node; choose one node with --node NAME");
  using Entry = std::map<std::string, std::string>;
  const auto entry = [](const fabric::MatchCell& cell) {
    return Entry{{"local", cell.source}, {"remote", cell.destination}};
  };
  std::map<std::string, std::vector<Entry>> document;
  for (const fabric::MatchCell& cell : cells) document["all"].push_back(entry(cell));
  for (const auto& preferred : preferred_remotes(cells)) document["direct"].push_back(entry(*preferred.second));
  return json_text(document);
}

}  // namespace rdma_probe::report
