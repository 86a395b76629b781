#include <fmt/format.h>

#include "report/html/heat_cell.hpp"
#include "report/html/markup.hpp"
#include "report/html/pictures.hpp"
#include "report/sections.hpp"
#include "report/wording.hpp"

namespace rdma_probe::report {
namespace {

std::string nic_heading_html(const Nic& device, Blame blame) {
  return fmt::format("<th{}>{}{}{}</th>", blame >= Blame::node ? " class=\"fault\"" : "",
                     blame >= Blame::node ? "✕ " : "", escape_html(device_label(device)),
                     device.numa_node ? fmt::format("<small>NUMA {}</small>", *device.numa_node) : "");
}

std::string matrix_cell_html(const RunRecord& report, const Trial* trial, const Shading& shading,
                             const FigureUnit& unit) {
  if (trial == nullptr) return HeatCell{}.html(unit, "");
  HeatCell cell{.figure = figure_of(*trial), .matched = trial->matched};
  if (cell.figure) cell.shade = shading.of_link(*trial);
  const auto& failure = trial->outcome.failure;
  if (failure) cell.failure = failure->kind == FailureKind::unreachable ? "no path" : failure_label(failure->kind);
  return cell.html(unit, link_label(report, *trial) + (failure ? ": " + failure->reason : ""));
}

std::string matrix_html(const RunRecord& report, const HostPair& pair, const FigureSeries& series,
                        const Shading& shading) {
  const auto heading = [&](NicRef nic) { return nic_heading_html(report.nic(nic), report.summary(nic).blame); };
  const TrialGrid grid = trial_grid(report, pair, series);
  const FigureUnit unit = FigureUnit::of_series(pair, series);
  std::string headings;
  const std::vector<NicRef> servers = report.nics_of(pair.server);
  for (const NicRef server : servers) headings += heading(server);
  std::string rows;
  for (const NicRef client : report.nics_of(pair.client)) {
    rows += "<tr>" + heading(client);
    for (const NicRef server : servers) rows += matrix_cell_html(report, grid[client.nic][server.nic], shading, unit);
    rows += "</tr>\n";
  }
  return heat_table_html(matrix_title(report, pair, series), headings, rows);
}

}  // namespace

std::string matrix_heat_maps_html(const RunRecord& report) {
  constexpr std::size_t max_pairs_open = 2;
  constexpr std::size_t max_pairs = 64;
  const std::vector<HostPair> pairs = host_pairs(report);
  if (report.mode != Mode::matrix || pairs.empty() || pairs.size() > max_pairs) return "";
  const std::vector<FigureSeries> series = headline_series(report);
  std::vector<Shading> shadings;
  shadings.reserve(series.size());
  for (const FigureSeries& one : series) shadings.emplace_back(report, one, Yardsticks::Kind::best);
  std::string html = shading_key_html(report, "the best pair of similar NICs");
  for (const HostPair& pair : pairs) {
    std::string tables;
    for (std::size_t i = 0; i < series.size(); ++i) tables += matrix_html(report, pair, series[i], shadings[i]);
    tables = side_by_side_html(tables) + table_html(matching_table(report, pair, series));
    const std::string hosts = report.nodes[pair.client].name + " -> " + report.nodes[pair.server].name;
    html += pairs.size() > max_pairs_open ? folded_html(hosts, tables) : tables;
  }
  return html;
}

}  // namespace rdma_probe::report
