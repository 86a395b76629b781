#include "report/sections.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "report/sections.hpp"
#include "report/wording.hpp"

namespace rdma_probe::report {
namespace {

// The last character is the mark, so that digits line up.
std::string grid_cell_text(const Trial* trial, const FigureUnit& unit) {
  if (trial == nullptr) return ". ";
  if (trial->outcome.failure) return trial->outcome.failure->kind == FailureKind::unreachable ? "x " : "! ";
  const auto figure = figure_of(*trial);
  return (figure ? unit.text(*figure) : ".") + (trial->matched ? "*" : " ");
}

std::string grid_heading(const Nic& device) {
  return device_label(device) + (device.numa_node ? fmt::format("/{}", *device.numa_node) : "");
}

// As many tables as it takes to keep within the screen.
std::string grid_text(const RunRecord& report, const HostPair& pair, const FigureSeries& series) {
  const std::vector<NicRef> clients = report.nics_of(pair.client);
  const TrialGrid grid = trial_grid(report, pair, series);
  const FigureUnit unit = FigureUnit::of_series(pair, series);
  Table labels{"", {{"", Align::left}}, {}};
  std::size_t label_width = 0;
  for (const NicRef client : clients) {
    labels.rows.push_back({grid_heading(report.nic(client))});
    label_width = std::max(label_width, text_width(labels.rows.back().front()));
  }
  Table table = labels;
  table.title = matrix_title(report, pair, series);
  std::string text;
  std::size_t width = label_width;
  for (const NicRef server : report.nics_of(pair.server)) {
    const std::string heading = grid_heading(report.nic(server));
    std::size_t column_width = text_width(heading);
    for (const auto& row : grid) column_width = std::max(column_width, grid_cell_text(row[server.nic], unit).size());
    if (width + 2 + column_width > screen_columns && table.columns.size() > 1) {
      text += table_text(std::exchange(table, labels));
      width = label_width;
    }
    width += 2 + column_width;
    table.columns.push_back({heading});
    for (std::size_t row = 0; row < clients.size(); ++row)
      table.rows[row].push_back(grid_cell_text(grid[clients[row].nic][server.nic], unit));
  }
  return text + table_text(table);
}

}  // namespace

std::string matrix_text(const RunRecord& report, const HostPair& pair, const std::vector<FigureSeries>& series) {
  std::string text;
  for (const FigureSeries& one : series) text += grid_text(report, pair, one);
  text += "\n* best matching   x unreachable   ! failed   . not measured   /N NUMA node\n";
  return text + table_text(matching_table(report, pair, series));
}

}  // namespace rdma_probe::report
