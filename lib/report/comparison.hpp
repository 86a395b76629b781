#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "model/run_record.hpp"

namespace rdma_probe::report {

// How far a figure may move, in percent of the old one, and still count as the same.
struct Tolerances {
  double bandwidth_percent = 10;
  double latency_percent = 25;
};

enum class ChangeKind : std::uint8_t { worse, better, appeared, vanished };
RDMA_PROBE_ENUM_NAMES(ChangeKind, "worse", "better", "appeared", "vanished")

struct Change {
  ChangeKind change = ChangeKind::worse;
  bool regression = false;
  std::string what;     // "verdict", "finding", "warning", "node" or "figure"
  std::string subject;  // a link, a NIC and a direction, a node, or a finding's label
  std::optional<std::string> test;
  std::optional<std::string> unit;  // of the figures: "Gb/s" or "median us"
  std::optional<std::string> old_status;
  std::optional<std::string> new_status;
  std::optional<double> old_figure;
  std::optional<double> new_figure;
  std::optional<double> change_percent;
  RDMA_PROBE_FIELDS(change, regression, what, subject, test, unit, old_status, new_status, old_figure, new_figure,
                    change_percent)
};

struct Comparison {
  std::string schema = "rdma-probe-compare/1";
  bool regression = false;
  std::size_t unchanged_figures = 0;
  std::vector<std::string> notes;
  std::vector<Change> changes;  // regressions first
  RDMA_PROBE_FIELDS(schema, regression, unchanged_figures, notes, changes)
};

// Link by link where the user chose the pairs in both runs. A scan's pairs change with the job, so otherwise NIC by
// NIC. Throws as read_report() does.
Comparison compare_reports(const Path& old_file, const Path& new_file, const Tolerances& tolerances);

std::string comparison_text(const Comparison& comparison);

}  // namespace rdma_probe::report
