#include <algorithm>
#include <map>
#include <set>

#include "base/json.hpp"
#include "plan/matching.hpp"
#include "report/export/healthy_nics.hpp"
#include "report/export/nic_exports.hpp"
#include "report/figures.hpp"

namespace rdma_probe::report {
namespace {

// Exactly two arrays: the preferred devices, then the rest.
template <class Prefers>
Json priority_lists(const std::vector<const ReportDevice*>& devices, Prefers prefers) {
  Json lists = Json::array({Json::array(), Json::array()});
  for (const ReportDevice* device : devices) lists[prefers(*device) ? 0 : 1].push_back(device->name);
  return lists;
}

Json priority_matrix(const Report& report, const HealthyNics& healthy, std::uint32_t node) {
  std::vector<const ReportDevice*> devices;
  std::set<std::string_view> names;
  std::set<int> numa_nodes;
  for (const NicRef nic : nics_of(report, node)) {
    const ReportDevice& device = report.device(nic);
    numa_nodes.insert(std::max(device.numa_node.value_or(0), 0));
    if (healthy.contains(nic) && names.insert(device.name).second) devices.push_back(&device);
  }
  Json matrix = Json::object();
  for (const int numa_node : numa_nodes) {
    matrix[fmt::format("cpu:{}", numa_node)] = priority_lists(
        devices, [&](const ReportDevice& device) { return std::max(device.numa_node.value_or(0), 0) == numa_node; });
  }
  const std::vector<InventoryGpu>& gpus = report.nodes[node].gpus;
  for (std::size_t i = 0; i < gpus.size(); ++i) {
    matrix[fmt::format("cuda:{}", i)] = priority_lists(devices, [&](const ReportDevice& device) {
      return std::find(gpus[i].nics.begin(), gpus[i].nics.end(), device.name) != gpus[i].nics.end();
    });
  }
  return matrix;
}

struct RailEvidence {
  bool worked = false;
  bool bad = false;
  double latency_sum_us = 0;
  std::size_t latencies = 0;
};

using DevicePair = std::pair<std::string, std::string>;  // local, remote

bool link_is_named(const Report& report, const Finding& finding, NicRef one, NicRef other) {
  return finding.peer && finding.node == report.nodes[one.node].name && finding.device == report.device(one).name &&
         finding.peer->node == report.nodes[other.node].name && finding.peer->device == report.device(other).name;
}

// The file has no host key, so a pair of names is usable only if it was good wherever it was tried.
std::map<DevicePair, RailEvidence> weigh_rails(const Report& report, const std::optional<std::string>& node,
                                               std::vector<std::string>& warnings) {
  const HealthyNics healthy(report);
  if (node) healthy.usable_nodes(node, warnings);
  std::vector<std::string> of_peers;
  const std::vector<std::uint32_t> usable = healthy.usable_nodes(std::nullopt, node ? of_peers : warnings);
  const auto is_usable = [&](NicRef nic) { return std::binary_search(usable.begin(), usable.end(), nic.node); };
  const std::vector<FigureSeries> series = headline_series(report);
  std::vector<Finding> links = report.assessment.findings;
  std::erase_if(links, [](const Finding& finding) { return finding.kind != "link"; });
  std::map<DevicePair, RailEvidence> rails;
  for (const Trial& trial : report.trials()) {
    NicRef local = trial.measurement.client;
    NicRef remote = trial.measurement.server;
    if (node && report.nodes[local.node].name != *node) std::swap(local, remote);
    if ((node && report.nodes[local.node].name != *node) || !is_usable(local) || !is_usable(remote)) continue;
    RailEvidence& rail = rails[{report.device(local).name, report.device(remote).name}];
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
std::map<std::string, const plan::MatchCell*> preferred_remotes(const std::vector<plan::MatchCell>& cells) {
  std::map<std::string, const plan::MatchCell*> preferred;
  for (const plan::MatchCell& cell : cells) {
    const plan::MatchCell*& best = preferred[cell.source];
    if (best == nullptr || cell.latency_us < best->latency_us) best = &cell;
  }
  for (const plan::PartitionMatching& partition : plan::match_per_numa_pair(cells)) {
    for (const std::size_t index : partition.cells) preferred[cells[index].source] = &cells[index];
  }
  return preferred;
}

}  // namespace

std::string export_mooncake_nics(const Report& report, const std::optional<std::string>& node,
                                 std::vector<std::string>& warnings) {
  HealthyNics healthy(report);
  const std::vector<std::uint32_t> nodes = healthy.usable_nodes(node, warnings);
  healthy.keep_common(nodes, warnings);
  const Json matrix = priority_matrix(report, healthy, nodes.front());
  for (const std::uint32_t other : nodes) {
    if (priority_matrix(report, healthy, other) == matrix) continue;
    throw UsageError("{} and {} need different priority matrices; choose one with --node NAME",
                     report.nodes[nodes.front()].name, report.nodes[other].name);
  }
  return dump_json(matrix);
}

std::string export_tent_rails(const Report& report, const std::optional<std::string>& node,
                              std::vector<std::string>& warnings) {
  constexpr double unmeasured_us = 1e6;
  std::vector<plan::MatchCell> cells;
  for (const auto& [names, rail] : weigh_rails(report, node, warnings)) {
    if (!rail.worked || rail.bad) continue;
    const double latency_us = rail.latencies > 0 ? rail.latency_sum_us / rail.latencies : unmeasured_us;
    cells.push_back({.source = names.first, .destination = names.second, .latency_us = latency_us});
  }
  if (cells.empty()) throw Error("no pair of devices is healthy on every node; choose one node with --node NAME");
  const auto entry = [](const plan::MatchCell& cell) {
    return Json{{"local", cell.source}, {"remote", cell.destination}};
  };
  Json document = Json::object();
  for (const plan::MatchCell& cell : cells) document["all"].push_back(entry(cell));
  for (const auto& preferred : preferred_remotes(cells)) document["direct"].push_back(entry(*preferred.second));
  return dump_json(document);
}

}  // namespace rdma_probe::report
