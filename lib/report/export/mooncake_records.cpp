#include "report/export/mooncake_records.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/error.hpp"
#include "base/hostlist.hpp"
#include "report/wording.hpp"

namespace rdma_probe::report {
namespace {

constexpr double mebibytes_per_gigabit = 1e9 / 8 / (1 << 20);

// Two decimals, as perftest prints them.
double in_hundredths(double value) { return std::round(value * 100) / 100; }

// Mooncake's own test and size if the report has them, else the nearest thing.
std::optional<FigureSeries> series_for(const RunRecord& report, Test wanted, std::vector<std::string>& warnings) {
  std::optional<FigureSeries> found;
  for (const FigureSeries& series : headline_series(report)) {
    if (series.test == wanted || (!found && is_latency(series.test) == is_latency(wanted))) found = series;
  }
  const char* field = is_latency(wanted) ? "latency" : "bandwidth";
  if (!found) {
    warnings.push_back(fmt::format("the report has no {} test, so no endpoint has a {}", name_of(wanted), field));
    return found;
  }
  const FigureSeries usual{wanted, found->transport, default_size_bytes(wanted)};
  const auto is_usual = [&](const Trial& trial) { return belongs_to(trial, usual); };
  if (std::any_of(report.trials.begin(), report.trials.end(), is_usual)) return usual;
  warnings.push_back(fmt::format("Mooncake's {} is that of {}, but the report has only {}", field,
                                 series_label({wanted, Transport::rc, usual.size_bytes}), series_label(*found)));
  return found;
}

std::optional<double> mean_round_trip_us(const Trial* trial) {
  if (trial == nullptr || !trial->outcome.latency_us) return std::nullopt;
  const Verb verb = verb_of(trial->measurement.test);
  return in_hundredths(trial->outcome.latency_us->mean * (verb == Verb::write || verb == Verb::send ? 2 : 1));
}

std::optional<double> mebibytes_per_second(const Trial* trial) {
  if (trial == nullptr || !trial->outcome.bandwidth_gbps) return std::nullopt;
  return in_hundredths(*trial->outcome.bandwidth_gbps * mebibytes_per_gigabit);
}

std::string machine_id_of(const Inventory& node) {
  if (!node.machine_id.empty()) return node.machine_id;
  throw UsageError(
      "Mooncake knows hosts by machine id, and the report has none for {}; give that node an "
      "/etc/machine-id and measure again",
      node.name);
}

std::vector<MooncakeEndpoint> endpoints_of(const RunRecord& report, const HostPair& pair,
                                           const std::optional<FigureSeries>& bandwidth,
                                           const std::optional<FigureSeries>& latency) {
  const auto grid_of = [&](const std::optional<FigureSeries>& series) {
    return trial_grid(report, series ? pair : HostPair{pair.client, pair.server, {}}, series.value_or(FigureSeries{}));
  };
  const TrialGrid bandwidths = grid_of(bandwidth);
  const TrialGrid latencies = grid_of(latency);
  std::vector<MooncakeEndpoint> endpoints;
  // The format has no ports, so the first that works stands for its device.
  std::set<std::pair<std::string, std::string>> listed;
  for (const auto [client, row] : report.nics_of(pair.client)) {
    for (const auto [server, column] : report.nics_of(pair.server)) {
      const Nic& source = report.nic({client, row});
      const Nic& destination = report.nic({server, column});
      const MooncakeEndpoint endpoint{source.name,
                                      destination.name,
                                      source.numa_node.value_or(-1),
                                      destination.numa_node.value_or(-1),
                                      mebibytes_per_second(bandwidths[row][column]),
                                      mean_round_trip_us(latencies[row][column])};
      const bool works = bandwidth ? endpoint.bandwidth.has_value() : endpoint.latency.has_value();
      if (works && listed.emplace(source.name, destination.name).second) endpoints.push_back(endpoint);
    }
  }
  return endpoints;
}

void warn_of_shared_ids(const RunRecord& report, std::vector<std::string>& warnings) {
  std::map<std::string, std::set<std::string>> names_by_id;
  for (const Inventory& node : report.nodes) {
    if (!node.machine_id.empty()) names_by_id[node.machine_id].insert(node.name);
  }
  for (const auto& [id, names] : names_by_id) {
    if (names.size() < 2) continue;
    warnings.push_back(
        fmt::format("{} share the machine id {}, so Mooncake cannot tell them or their records apart; "
                    "give each its own /etc/machine-id",
                    fold_hostlist({names.begin(), names.end()}), id));
  }
}

}  // namespace

std::vector<MooncakeRecord> mooncake_records(const RunRecord& report, std::vector<std::string>& warnings) {
  if (report.settings.bidirectional) {
    throw UsageError("Mooncake's bandwidth is one way, and this run was bidirectional; measure again without that");
  }
  const auto bandwidth = series_for(report, Test::write_bw, warnings);
  const auto latency = series_for(report, Test::read_lat, warnings);
  std::vector<MooncakeRecord> records;
  for (const HostPair& pair : host_pairs(report)) {
    std::vector<MooncakeEndpoint> endpoints = endpoints_of(report, pair, bandwidth, latency);
    if (endpoints.empty()) continue;
    records.push_back(
        {machine_id_of(report.nodes[pair.client]), machine_id_of(report.nodes[pair.server]), std::move(endpoints)});
  }
  if (records.empty()) throw UsageError("no NIC pair of this report worked, so there is nothing to export");
  if (report.mode != Mode::matrix) {
    warnings.emplace_back("this run did not try every NIC pair; --rdma-probe=matrix does");
  }
  warn_of_shared_ids(report, warnings);
  return records;
}

}  // namespace rdma_probe::report
