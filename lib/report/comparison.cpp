#include "report/comparison.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <future>
#include <set>
#include <unordered_set>

#include "base/text.hpp"
#include "report/document/document.hpp"
#include "report/wording.hpp"

namespace rdma_probe::report {
namespace {

// What is compared of a trial, in a tenth of its size.
struct ComparedResult {
  NicRef client;
  NicRef server;
  FigureSeries series;
  std::optional<double> figure;
  bool primary = false;
  bool failed = false;
  bool unreached = false;  // a failed reach check, which stands for every series
};

struct ComparedRun {
  RunRecord report;  // without its trials
  std::vector<ComparedResult> results;
  std::set<FigureSeries> primary_series;
};

ComparedRun read_compared_run(const Path& file) {
  ComparedRun run;
  const auto take = [&run](const RunRecord&, const Trial& trial) {
    const Measurement& made = trial.measurement;
    const bool failed = trial.outcome.failure.has_value();
    run.results.push_back({made.client, made.server, series_of(trial), figure_of(trial), is_primary(trial), failed,
                           failed && made.purpose == Purpose::reach});
    if (is_primary(trial)) run.primary_series.insert(series_of(trial));
  };
  run.report = read_report(ReportText(file), Keep::results, take);
  return run;
}

struct Reading {
  std::string subject;
  FigureSeries series;
  std::optional<double> figure;  // absent for a failure
  std::array<NicRef, 2> nics;

  friend bool operator<(const Reading& left, const Reading& right) {
    const int order = left.subject.compare(right.subject);
    return order != 0 ? order < 0 : left.series < right.series;
  }
};

using Readings = std::vector<Reading>;

// Of those with one subject and series, the last stands.
Readings sorted_readings(Readings readings) {
  std::stable_sort(readings.begin(), readings.end());
  const auto same = [](const Reading& later, const Reading& earlier) { return !(earlier < later); };
  readings.erase(readings.begin(), std::unique(readings.rbegin(), readings.rend(), same).base());
  return readings;
}

Readings link_readings(const ComparedRun& run, const std::set<FigureSeries>& series) {
  Readings readings;
  const auto add = [&](const ComparedResult& result, const FigureSeries& one) {
    readings.push_back(
        {link_label(run.report, result.client, result.server), one, result.figure, {result.client, result.server}});
  };
  for (const ComparedResult& result : run.results) {
    if (!result.unreached) continue;
    for (const FigureSeries& one : series) add(result, one);
  }
  for (const ComparedResult& result : run.results) {
    if (result.primary) add(result, result.series);
  }
  return readings;
}

Readings nic_readings(const ComparedRun& run, const std::set<FigureSeries>& series) {
  const std::vector<NicRef> nics = run.report.nics();
  Readings readings;
  readings.reserve(2 * nics.size() * series.size());
  for (const FigureSeries& one : series) {
    PerNic<NicFigures> figures(run.report);
    for (const ComparedResult& result : run.results) {
      if (!result.unreached && !(result.primary && result.series == one)) continue;
      if (result.failed) figures[result.client].failed = figures[result.server].failed = true;
      if (result.figure) add_figure(figures, result.client, result.server, one.test, *result.figure);
    }
    for (const NicRef nic : nics) {
      const NicFigures& best = figures[nic];
      const std::string label = nic_label(run.report, nic);
      if (best.send || best.failed) readings.push_back({label + " send", one, best.send, {nic, nic}});
      if (best.receive || best.failed) readings.push_back({label + " receive", one, best.receive, {nic, nic}});
    }
  }
  return readings;
}

const Reading* counterpart_in(const Readings& readings, const Reading& reading) {
  const auto found = std::lower_bound(readings.begin(), readings.end(), reading);
  return found == readings.end() || reading < *found ? nullptr : &*found;
}

std::string option_of(const RunRecord& report, const std::string& name) {
  const auto found = report.options.find(name);
  return found == report.options.end() ? "" : found->second;
}

// Tells a NIC that has gone from its node from one that the later run was not asked to test.
class LostNics {
 public:
  LostNics(const RunRecord& before, const ComparedRun& later) : before_(before) {
    const RunRecord& after = later.report;
    for (const char* option : {"dev", "netdev", "transport"}) {
      if (option_of(before, option) != option_of(after, option)) return;
    }
    for (const Inventory& node : after.nodes) nodes_.insert(node.name);
    PerNic<std::uint8_t> measured(after);
    for (const ComparedResult& result : later.results) measured[result.client] = measured[result.server] = 1;
    for (const NicRef nic : after.nics()) {
      if (measured[nic] != 0) measured_.insert(nic_label(after, nic));
    }
  }

  bool any_of(const std::array<NicRef, 2>& nics) const {
    return std::any_of(nics.begin(), nics.end(), [this](NicRef nic) {
      return nodes_.contains(before_.nodes[nic.node].name) && !measured_.contains(nic_label(before_, nic));
    });
  }

 private:
  const RunRecord& before_;
  std::set<std::string_view> nodes_;
  std::unordered_set<std::string> measured_;
};

Change figure_change(const Reading* before, const Reading* after) {
  Change change;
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

void compare_figures(const ComparedRun& before, const ComparedRun& after, const Tolerances& tolerances,
                     Comparison& result) {
  const auto read = [&](const ComparedRun& run, const ComparedRun& other) {
    // A run in which nothing got through has no series of its own.
    const std::set<FigureSeries>& series = run.primary_series.empty() ? other.primary_series : run.primary_series;
    const bool by_link = run.report.has_fixed_pairs() && other.report.has_fixed_pairs();
    return sorted_readings((by_link ? link_readings : nic_readings)(run, series));
  };
  const auto add = [&result](Change change, ChangeKind kind, const Reading& reading) {
    change.change = kind;
    change.what = "figure";
    change.subject = reading.subject;
    change.test = series_label(reading.series);
    change.unit = figure_unit(reading.series.test);
    result.changes.push_back(std::move(change));
  };
  const Readings earlier = read(before, after);
  const Readings later = read(after, before);
  const LostNics lost(before.report, after);
  std::size_t shared = 0;
  for (const Reading& reading : earlier) {
    const Reading* found = counterpart_in(later, reading);
    shared += found != nullptr ? 1 : 0;
    Change change = figure_change(&reading, found);
    const auto kind = movement_of(change, reading.series.test, tolerances);
    if (!kind) {
      ++result.unchanged_figures;
      continue;
    }
    change.regression =
        kind == ChangeKind::worse || (kind == ChangeKind::vanished && reading.figure && lost.any_of(reading.nics));
    add(std::move(change), *kind, reading);
  }
  Readings fresh;
  std::set_difference(later.begin(), later.end(), earlier.begin(), earlier.end(), std::back_inserter(fresh));
  for (const Reading& reading : fresh) add(figure_change(nullptr, &reading), ChangeKind::appeared, reading);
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

std::set<std::string> node_names_of(const RunRecord& report) {
  std::set<std::string> names;
  for (const Inventory& node : report.nodes) names.insert(node.name);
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

void note_other_settings(const RunRecord& before, const RunRecord& after, Comparison& result) {
  std::set<std::string> names;
  for (const RunRecord* report : {&before, &after}) {
    for (const auto& option : report->options) {
      if (option_of(before, option.first) != option_of(after, option.first)) names.insert(option.first);
    }
  }
  names.erase("output");
  if (before.settings.bidirectional != after.settings.bidirectional) names.insert("bidirectional");
  if (!names.empty()) {
    result.notes.push_back(
        fmt::format("The runs had different settings: {}.", join({names.begin(), names.end()}, ", ")));
  }
}

}  // namespace

Comparison compare_reports(const Path& old_file, const Path& new_file, const Tolerances& tolerances) {
  // Reading is most of the work. Where no thread can start, get() does it.
  auto new_reading = std::async(std::launch::async | std::launch::deferred, read_compared_run, new_file);
  const ComparedRun old_run = read_compared_run(old_file);
  const ComparedRun new_run = new_reading.get();
  const RunRecord& before = old_run.report;
  const RunRecord& after = new_run.report;
  Comparison result;
  note_other_settings(before, after, result);
  compare_verdicts(before.verdict, after.verdict, result);
  compare_names("finding", labels_of(before.findings), labels_of(after.findings), true, result);
  compare_names("warning", labels_of(before.warnings), labels_of(after.warnings), false, result);
  compare_names("node", node_names_of(before), node_names_of(after), false, result);
  compare_figures(old_run, new_run, tolerances, result);
  std::stable_sort(result.changes.begin(), result.changes.end(), [](const Change& left, const Change& right) {
    return std::pair(!left.regression, left.change) < std::pair(!right.regression, right.change);
  });
  result.regression = !result.changes.empty() && result.changes.front().regression;
  return result;
}

}  // namespace rdma_probe::report
