#include "report/figures.hpp"

#include <algorithm>
#include <map>

namespace rdma_probe::report {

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

std::vector<FigureSeries> headline_series(const Report& report) {
  // A size that gave a figure comes before any that did not.
  const auto rank = [](const Trial& trial) {
    const std::uint64_t size = trial.measurement.size_bytes;
    return std::pair(figure_of(trial).has_value(), is_latency(trial.measurement.test) ? ~size : size);
  };
  std::map<std::tuple<bool, Test, Transport>, const Trial*> chosen;
  for (const Trial& trial : report.trials()) {
    if (!is_primary(trial)) continue;
    const Measurement& measurement = trial.measurement;
    const Trial*& best = chosen[{is_latency(measurement.test), measurement.test, measurement.transport}];
    if (best == nullptr || rank(trial) > rank(*best)) best = &trial;
  }
  std::vector<FigureSeries> series;
  series.reserve(chosen.size());
  for (const auto& entry : chosen) series.push_back(series_of(*entry.second));
  if (series.empty() && !report.trials().empty()) series.push_back(series_of(report.trials().front()));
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

PerNic<NicFigures> nic_figures(const Report& report, const FigureSeries& series) {
  PerNic<NicFigures> figures(report);
  for (const Trial& trial : report.trials()) {
    const NicRef client = trial.measurement.client;
    const NicRef server = trial.measurement.server;
    if (failed_in(trial, series)) figures[client].failed = figures[server].failed = true;
    const auto figure = figure_of(trial);
    if (figure && belongs_to(trial, series)) add_figure(figures, client, server, series.test, *figure);
  }
  return figures;
}

std::optional<Spread> spread_of(std::vector<double> figures) {
  if (figures.empty()) return std::nullopt;
  std::sort(figures.begin(), figures.end());
  const double median = (figures[(figures.size() - 1) / 2] + figures[figures.size() / 2]) / 2;
  return Spread{figures.front(), median, figures.back()};
}

std::vector<HostPair> host_pairs(const Report& report) {
  std::vector<HostPair> pairs;
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::size_t> indexes;
  for (const Trial& trial : report.trials()) {
    const Measurement& measurement = trial.measurement;
    if (!is_primary(trial) && measurement.purpose != Purpose::reach) continue;
    const auto [place, added] = indexes.try_emplace({measurement.client.node, measurement.server.node}, pairs.size());
    if (added) pairs.push_back({measurement.client.node, measurement.server.node, {}});
    pairs[place->second].trials.push_back(&trial);
  }
  return pairs;
}

TrialGrid trial_grid(const Report& report, const HostPair& pair, const FigureSeries& series) {
  TrialGrid grid(report.nodes[pair.client].devices.size(),
                 std::vector<const Trial*>(report.nodes[pair.server].devices.size()));
  for (const Trial* trial : pair.trials) {
    const Trial*& cell = grid[trial->measurement.client.nic][trial->measurement.server.nic];
    if (belongs_to(*trial, series) || (cell == nullptr && failed_in(*trial, series))) cell = trial;
  }
  return grid;
}

}  // namespace rdma_probe::report
