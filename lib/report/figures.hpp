#pragma once

#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "base/statistics.hpp"
#include "model/run_record.hpp"

namespace rdma_probe::report {

// Figures that may be compared with one another.
struct FigureSeries {
  Test test = Test::write_bw;
  Transport transport = Transport::rc;
  std::uint64_t size_bytes = 0;

  friend auto operator<=>(const FigureSeries&, const FigureSeries&) = default;
};

// "retest" for a retest of what was asked for, and otherwise the purpose.
inline std::string_view purpose_name(const Measurement& made) {
  return made.retest && made.purpose == Purpose::measure ? "retest" : name_of(made.purpose);
}
// The bandwidth as a share of the slower end's line rate. Absent over TCP, in loopback and without a real rate.
std::optional<double> line_rate_percent(const RunRecord& report, const Trial& trial);

FigureSeries series_of(const Trial& trial);
inline bool belongs_to(const Trial& trial, const FigureSeries& series) {
  return is_primary(trial) && series_of(trial) == series;
}
// A failed reach check stands for every measurement that it made pointless.
bool failed_in(const Trial& trial, const FigureSeries& series);
// Gb/s, or the median latency in microseconds.
std::optional<double> figure_of(const Trial& trial);
inline bool is_better(Test test, double figure, double other) {
  return is_latency(test) ? figure < other : figure > other;
}

// One series for each test, bandwidth first.
std::vector<FigureSeries> headline_series(const RunRecord& report);

// A NIC's best figures over all its peers, so that a slow peer does not make it look slow.
struct NicFigures {
  std::optional<double> send;
  std::optional<double> receive;
  bool failed = false;  // at least once

  // The worse of the two directions.
  std::optional<double> overall(Test test) const;
};

// Counts a figure towards the NIC that sent and the one that received.
void add_figure(PerNic<NicFigures>& figures, NicRef client, NicRef server, Test test, double figure);
PerNic<NicFigures> nic_figures(const RunRecord& report, const FigureSeries& series);

// Every NIC of one node against every NIC of another.
struct HostPair {
  std::uint32_t client = 0;
  std::uint32_t server = 0;
  std::vector<const Trial*> trials;
};

// In order of first appearance, from primary measurements and reach checks.
std::vector<HostPair> host_pairs(const RunRecord& report);

// For each client NIC and server NIC, the trial that stands for the pair in this series, or null.
using TrialGrid = std::vector<std::vector<const Trial*>>;
TrialGrid trial_grid(const RunRecord& report, const HostPair& pair, const FigureSeries& series);

}  // namespace rdma_probe::report
