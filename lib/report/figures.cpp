#include "report/figures.hpp"

#include <algorithm>
#include <cmath>
#include <map>

namespace rdma_probe::report {

std::optional<double> line_rate_percent(const RunRecord& report, const Trial& trial) {
  const Measurement& made = trial.measurement;
  const double rate_gbps =
      std::min(report.summary(made.client).line_rate_gbps, report.summary(made.server).line_rate_gbps).value_or(0);
  if (made.transport == Transport::tcp || made.client == made.server || !trial.outcome.bandwidth_gbps || rate_gbps <= 0)
    return std::nullopt;
  return std::round(*trial.outcome.bandwidth_gbps / (rate_gbps * (report.settings.bidirectional ? 2 : 1)) * 1e4) / 100;
}

FigureSeries series_of(const Trial& trial) {
  return {trial.measurement.test, trial.measurement.transport, trial.measurement.size_bytes};
}

bool failed_in(const Trial& trial, const FigureSeries& series) {
  return trial.outcome.failure && (trial.measurement.purpose == Purpose::reach || belongs_to(trial, series));
}

std::optional<double> figure_of(const Trial& trial) {
  const Outcome& outcome = trial.outcome;
  if (outcome.failure) return std::nullopt;
  if (!is_latency(trial.measurement.test)) return outcome.bandwidth_gbps;
  return outcome.latency_us ? std::optional(outcome.latency_us->median) : std::nullopt;
}

std::vector<FigureSeries> headline_series(const RunRecord& report) {
  // A size that gave a figure comes before any that did not.
  const auto is_better_than = [](const Trial& trial, const Trial& other) {
    if (figure_of(trial).has_value() != figure_of(other).has_value()) return figure_of(trial).has_value();
    return is_better_headline(trial.measurement.test, trial.measurement.size_bytes, other.measurement.size_bytes);
  };
  std::map<std::tuple<bool, Test, Transport>, const Trial*> chosen;
  for (const Trial& trial : report.trials) {
    if (!is_primary(trial)) continue;
    const Measurement& measurement = trial.measurement;
    const Trial*& best = chosen[{is_latency(measurement.test), measurement.test, measurement.transport}];
    if (best == nullptr || is_better_than(trial, *best)) best = &trial;
  }
  std::vector<FigureSeries> series;
  series.reserve(chosen.size());
  for (const auto& entry : chosen) series.push_back(series_of(*entry.second));
  if (series.empty() && !report.trials.empty()) series.push_back(series_of(report.trials.front()));
  return series;
}

std::optional<double> NicFigures::overall(Test test) const {
  if (!send || !receive) return send ? send : receive;
  return is_better(test, *send, *receive) ? receive : send;
}

void add_figure(PerNic<NicFigures>& figures, NicRef client, NicRef server, Test test, double figure) {
  const bool pulls = verb_of(test) == Verb::read;
  for (std::optional<double>* best :
       {&figures[pulls ? server : client].send, &figures[pulls ? client : server].receive}) {
    if (!*best || is_better(test, figure, **best)) *best = figure;
  }
}

PerNic<NicFigures> nic_figures(const RunRecord& report, const FigureSeries& series) {
  PerNic<NicFigures> figures(report);
  for (const Trial& trial : report.trials) {
    const NicRef client = trial.measurement.client;
    const NicRef server = trial.measurement.server;
    if (failed_in(trial, series)) figures[client].failed = figures[server].failed = true;
    const auto figure = figure_of(trial);
    if (figure && belongs_to(trial, series)) add_figure(figures, client, server, series.test, *figure);
  }
  return figures;
}

std::vector<HostPair> host_pairs(const RunRecord& report) {
  std::vector<HostPair> pairs;
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::size_t> indexes;
  for (const Trial& trial : report.trials) {
    const Measurement& measurement = trial.measurement;
    if (!is_primary(trial) && measurement.purpose != Purpose::reach) continue;
    const auto [place, added] = indexes.try_emplace({measurement.client.node, measurement.server.node}, pairs.size());
    if (added) pairs.push_back({measurement.client.node, measurement.server.node, {}});
    pairs[place->second].trials.push_back(&trial);
  }
  return pairs;
}

TrialGrid trial_grid(const RunRecord& report, const HostPair& pair, const FigureSeries& series) {
  TrialGrid grid(report.nodes[pair.client].nics.size(),
                 std::vector<const Trial*>(report.nodes[pair.server].nics.size()));
  for (const Trial* trial : pair.trials) {
    const Trial*& cell = grid[trial->measurement.client.nic][trial->measurement.server.nic];
    if (belongs_to(*trial, series) || (cell == nullptr && failed_in(*trial, series))) cell = trial;
  }
  return grid;
}

}  // namespace rdma_probe::report
