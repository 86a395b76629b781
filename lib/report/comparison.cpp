#include "report/comparison.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/text.hpp"
#include "report/wording.hpp"

namespace rdma_probe::report {
namespace {

struct Reading {
  std::optional<double> figure;  // absent for a failure
  std::vector<NicRef> nics;
};

using Readings = std::map<std::pair<std::string, FigureSeries>, Reading>;

std::set<FigureSeries> primary_series(const Report& report) {
  std::set<FigureSeries> series;
  for (const Trial& trial : report.trials()) {
    if (is_primary(trial)) series.insert(series_of(trial));
  }
  return series;
}

Readings link_readings(const Report& report, const std::set<FigureSeries>& series) {
  Readings readings;
  for (const Trial& trial : report.trials()) {
    const Reading reading{figure_of(trial), {trial.measurement.client, trial.measurement.server}};
    if (is_primary(trial)) readings[{link_label(report, trial), series_of(trial)}] = reading;
    if (trial.measurement.purpose != Purpose::reach || !trial.outcome.failure) continue;
    for (const FigureSeries& one : series) readings.try_emplace({link_label(report, trial), one}, reading);
  }
  return readings;
}

Readings nic_readings(const Report& report, const std::set<FigureSeries>& series) {
  Readings readings;
  for (const FigureSeries& one : series) {
    const PerNic<NicFigures> figures = nic_figures(report, one);
    for (const NicRef nic : all_nics(report)) {
      const NicFigures& best = figures[nic];
      if (best.send || best.failed) readings[{nic_label(report, nic) + " send", one}] = {best.send, {nic}};
      if (best.receive || best.failed) readings[{nic_label(report, nic) + " receive", one}] = {best.receive, {nic}};
    }
  }
  return readings;
}

std::string option_of(const Report& report, const std::string& name) {
  const auto found = report.run.options.find(name);
  return found == report.run.options.end() ? "" : found->second;
}

// Tells a NIC that has gone from its node from one that the later run was not asked to test.
class LostNics {
 public:
  LostNics(const Report& before, const Report& after) : before_(before) {
    for (const char* option : {"dev", "netdev", "transport"}) {
      if (option_of(before, option) != option_of(after, option)) return;
    }
    for (const ReportNode& node : after.nodes) nodes_.insert(node.name);
    for (const Trial& trial : after.trials()) {
      for (const Side side : both_sides) measured_.insert(nic_label(after, end_of(trial, side)));
    }
  }

  bool any_of(const std::vector<NicRef>& nics) const {
    return std::any_of(nics.begin(), nics.end(), [this](NicRef nic) {
      return nodes_.contains(before_.nodes[nic.node].name) && !measured_.contains(nic_label(before_, nic));
    });
  }

 private:
  const Report& before_;
  std::set<std::string_view> nodes_;
  std::set<std::string> measured_;
};

Change figure_change(const Readings::key_type& key, const Reading* before, const Reading* after) {
  Change change{.what = "figure",
                .subject = key.first,
                .test = series_label(key.second),
                .unit = std::string(figure_unit(key.second.test))};
  if (before != nullptr) {
    change.old_status = before->figure ? "ok" : "failed";
    change.old_figure = before->figure;
  }
  if (after != nullptr) {
    change.new_status = after->figure ? "ok" : "failed";
    change.new_figure = after->figure;
  }
  if (change.old_figure && change.new_figure && *change.old_figure > 0) {
    change.change_percent = 100 * (*change.new_figure / *change.old_figure - 1);
  }
  return change;
}

std::optional<ChangeKind> movement_of(const Change& change, Test test, const Tolerances& tolerances) {
  if (!change.new_status) return ChangeKind::vanished;
  if (change.old_status != change.new_status) return change.new_figure ? ChangeKind::better : ChangeKind::worse;
  const double gain_percent = change.change_percent.value_or(0) * (is_latency(test) ? -1 : 1);
  const double tolerance = is_latency(test) ? tolerances.latency_percent : tolerances.bandwidth_percent;
  if (std::abs(gain_percent) <= tolerance) return std::nullopt;
  return gain_percent > 0 ? ChangeKind::better : ChangeKind::worse;
}

void compare_figures(const Report& before, const Report& after, const Tolerances& tolerances, Comparison& result) {
  const auto read = [&](const Report& report, const Report& other) {
    // A run in which nothing got through has no series of its own.
    const std::set<FigureSeries> own = primary_series(report);
    const bool by_link = has_fixed_pairs(report) && has_fixed_pairs(other);
    return (by_link ? link_readings : nic_readings)(report, own.empty() ? primary_series(other) : own);
  };
  const Readings earlier = read(before, after);
  const Readings later = read(after, before);
  const LostNics lost(before, after);
  std::size_t shared = 0;
  for (const auto& [key, reading] : earlier) {
    const auto found = later.find(key);
    shared += found != later.end() ? 1 : 0;
    Change change = figure_change(key, &reading, found != later.end() ? &found->second : nullptr);
    const auto kind = movement_of(change, key.second.test, tolerances);
    if (!kind) {
      ++result.unchanged_figures;
      continue;
    }
    change.change = *kind;
    change.regression =
        kind == ChangeKind::worse || (kind == ChangeKind::vanished && reading.figure && lost.any_of(reading.nics));
    result.changes.push_back(std::move(change));
  }
  for (const auto& [key, reading] : later) {
    if (earlier.contains(key)) continue;
    result.changes.push_back(figure_change(key, nullptr, &reading));
    result.changes.back().change = ChangeKind::appeared;
  }
  if (shared == 0) result.notes.emplace_back("The two runs have no measurement in common.");
}

void compare_names(const char* what, const std::set<std::string>& before, const std::set<std::string>& after,
                   bool new_is_regression, Comparison& result) {
  for (const std::string& name : after) {
    if (!before.contains(name)) result.changes.push_back({ChangeKind::appeared, new_is_regression, what, name});
  }
  for (const std::string& name : before) {
    if (!after.contains(name)) result.changes.push_back({ChangeKind::vanished, false, what, name});
  }
}

std::set<std::string> labels_of(const std::vector<Finding>& findings) {
  std::set<std::string> labels;
  for (const Finding& finding : findings) labels.insert(finding_label(finding));
  return labels;
}

std::set<std::string> node_names_of(const Report& report) {
  std::set<std::string> names;
  for (const ReportNode& node : report.nodes) names.insert(node.name);
  return names;
}

void compare_verdicts(Verdict before, Verdict after, Comparison& result) {
  if (before == after) return;
  const bool worse = after != Verdict::healthy;
  result.changes.push_back({.change = worse ? ChangeKind::worse : ChangeKind::better,
                            .regression = worse,
                            .what = "verdict",
                            .subject = "the run",
                            .old_status = std::string(name_of(before)),
                            .new_status = std::string(name_of(after))});
}

void note_other_settings(const Report& before, const Report& after, Comparison& result) {
  std::set<std::string> names;
  for (const Report* report : {&before, &after}) {
    for (const auto& option : report->run.options) {
      if (option_of(before, option.first) != option_of(after, option.first)) names.insert(option.first);
    }
  }
  names.erase("output");
  if (before.run.bidirectional != after.run.bidirectional) names.insert("bidirectional");
  if (!names.empty()) {
    result.notes.push_back(
        fmt::format("The runs had different settings: {}.", join({names.begin(), names.end()}, ", ")));
  }
}

}  // namespace

Comparison compare_reports(const Report& before, const Report& after, const Tolerances& tolerances) {
  Comparison result;
  note_other_settings(before, after, result);
  compare_verdicts(before.assessment.verdict, after.assessment.verdict, result);
  compare_names("finding", labels_of(before.assessment.findings), labels_of(after.assessment.findings), true, result);
  compare_names("warning", labels_of(before.assessment.warnings), labels_of(after.assessment.warnings), false, result);
  compare_names("node", node_names_of(before), node_names_of(after), false, result);
  compare_figures(before, after, tolerances, result);
  std::stable_sort(result.changes.begin(), result.changes.end(), [](const Change& left, const Change& right) {
    return std::pair(!left.regression, left.change) < std::pair(!right.regression, right.change);
  });
  result.regression = !result.changes.empty() && result.changes.front().regression;
  return result;
}

}  // namespace rdma_probe::report
