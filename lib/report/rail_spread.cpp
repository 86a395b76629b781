#include "report/sections.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "base/text.hpp"
#include "report/wording.hpp"
#include "report/yardsticks.hpp"

namespace rdma_probe::report {
namespace {

struct RailFigures {
  std::string label;
  std::set<std::string_view> devices;
  std::size_t nics = 0;
  std::size_t failed = 0;
  double least_merit = HUGE_VAL;               // in the first series
  std::array<std::vector<double>, 2> figures;  // for each series of the table
};

std::vector<RailFigures> gather_rails(const RunRecord& report, std::span<const FigureSeries> series) {
  std::map<std::optional<std::uint32_t>, RailFigures> by_rail;
  PerNic<std::uint8_t> counted_already(report);
  const Yardsticks yardsticks(report, series.front(), Yardsticks::Kind::median);
  for (const Trial& trial : report.trials) {
    RailFigures* rail = nullptr;
    bool failed = false;
    for (std::size_t i = 0; i < series.size(); ++i) {
      if (!belongs_to(trial, series[i]) && !failed_in(trial, series[i])) continue;
      // Nodes that are cabled in another order have links between rails.
      rail = &by_rail[trial.rail || report.mode == Mode::matrix ? trial.rail
                                                                : report.summary(trial.measurement.client).rail];
      failed = trial.outcome.failure.has_value();
      const auto figure = figure_of(trial);
      if (figure) rail->figures[i].push_back(*figure);
      if (figure && i == 0)
        rail->least_merit = std::min(rail->least_merit, yardsticks.merit(trial.measurement, *figure));
    }
    if (rail == nullptr) continue;
    rail->failed += failed ? 1 : 0;
    for (const Side side : both_sides) {
      if (std::exchange(counted_already[end_of(trial, side)], 1) != 0) continue;
      rail->devices.insert(report.nic(end_of(trial, side)).name);
      ++rail->nics;
    }
  }
  std::vector<RailFigures> rails;
  for (auto& [number, rail] : by_rail) {
    rail.label = number ? std::to_string(*number) : by_rail.size() == 1 ? "all" : "none";
    rails.push_back(std::move(rail));
  }
  return rails;
}

void keep_worst_rails(std::vector<RailFigures>& rails, std::size_t count) {
  RailFigures all{.label = "all"};
  std::vector<std::pair<std::pair<bool, double>, std::size_t>> ranks;
  for (const RailFigures& rail : rails) {
    all.nics += rail.nics;
    all.failed += rail.failed;
    for (std::size_t i = 0; i < all.figures.size(); ++i) {
      all.figures[i].insert(all.figures[i].end(), rail.figures[i].begin(), rail.figures[i].end());
    }
    ranks.push_back({{rail.failed == 0, rail.least_merit}, ranks.size()});
  }
  std::sort(ranks.begin(), ranks.end());
  std::vector<RailFigures> kept;
  for (std::size_t i = 0; i < count; ++i) kept.push_back(std::move(rails[ranks[i].second]));
  kept.push_back(std::move(all));
  rails = std::move(kept);
}

std::vector<std::string> rail_row(RailFigures& rail, const std::vector<FigureUnit>& units) {
  std::string devices = rail.devices.empty() ? "" : std::string(*rail.devices.begin());
  if (rail.devices.size() > 1) devices += fmt::format(" +{}", rail.devices.size() - 1);
  std::vector<std::string> cells{rail.label, devices, std::to_string(rail.nics)};
  for (std::size_t i = 0; i < units.size(); ++i) {
    const auto spread = spread_of(std::move(rail.figures[i]));
    for (const auto member : {&Spread::min, &Spread::median, &Spread::max}) {
      cells.push_back(spread ? units[i].text((*spread).*member) : "-");
    }
  }
  cells.push_back(rail.failed > 0 ? std::to_string(rail.failed) : "");
  return cells;
}

Table spread_table(const RunRecord& report, std::span<const FigureSeries> series, std::size_t max_rails) {
  Table table{"Spread per rail", {{"Rail"}, {"Device", Align::left}, {"NICs"}}, {}};
  std::vector<RailFigures> rails = gather_rails(report, series);
  if (rails.size() > max_rails) {
    table.title += fmt::format(", the worst {} of {}", max_rails - 1, rails.size());
    keep_worst_rails(rails, max_rails - 1);
  }
  std::vector<std::string> labels;
  std::vector<FigureUnit> units;
  for (const FigureSeries& one : series) {
    const bool latency = is_latency(one.test);
    const std::string unit(units.emplace_back(FigureUnit::of_series(report, one)).name());
    labels.push_back(series_label(one) + (latency ? " as each link's median in us" : " in " + unit));
    table.columns.insert(table.columns.end(), {{latency ? "us: min" : unit + ": min"}, {"median"}, {"max"}});
  }
  table.title += ": " + join(labels, ", then ");
  table.columns.push_back({"Failed"});
  for (RailFigures& rail : rails) table.rows.push_back(rail_row(rail, units));
  return table;
}

}  // namespace

std::vector<Table> rail_spread_tables(const RunRecord& report, std::size_t max_rails) {
  const std::vector<FigureSeries> series = headline_series(report);
  std::vector<Table> tables;
  for (std::size_t i = 0; i < series.size(); i += 2) {
    tables.push_back(spread_table(report, {&series[i], std::min<std::size_t>(2, series.size() - i)}, max_rails));
  }
  return tables;
}

}  // namespace rdma_probe::report
