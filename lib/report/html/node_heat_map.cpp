#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <span>

#include "base/text.hpp"
#include "report/html/heat_cell.hpp"
#include "report/html/markup.hpp"
#include "report/html/pictures.hpp"
#include "report/wording.hpp"

namespace rdma_probe::report {
namespace {

constexpr std::size_t max_table_nodes = 64;
constexpr std::size_t worst_nodes_shown = 16;

struct RailColumn {
  std::optional<std::uint32_t> rail;
  std::string device;  // as the first node calls it
};

// A NIC that was on no rail joins the column of its name.
std::vector<RailColumn> assign_columns(const RunRecord& report, PerNic<std::size_t>& column_of) {
  std::vector<NicRef> nics = report.nics();
  const auto order = [&](NicRef nic) { return report.summary(nic).rail.value_or(UINT32_MAX); };
  std::stable_sort(nics.begin(), nics.end(), [&](NicRef a, NicRef b) { return order(a) < order(b); });
  std::vector<RailColumn> columns;
  std::vector<std::vector<bool>> taken;
  for (const NicRef nic : nics) {
    const RailColumn own{report.summary(nic).rail, device_label(report.nic(nic))};
    const auto fits = [&](std::size_t i) {
      return !taken[i][nic.node] && (own.rail ? columns[i].rail == own.rail : columns[i].device == own.device);
    };
    std::size_t column = 0;
    while (column < columns.size() && !fits(column)) ++column;
    if (column == columns.size()) {
      columns.push_back(own);
      taken.emplace_back(report.nodes.size());
    }
    taken[column][nic.node] = true;
    column_of[nic] = column;
  }
  return columns;
}

class NodeHeatMap {
 public:
  NodeHeatMap(const RunRecord& report, const FigureSeries& series)
      : report_(report),
        series_(series),
        figures_(nic_figures(report, series)),
        shading_(report, series, Yardsticks::Kind::median),
        unit_(FigureUnit::of_series(report, series)),
        column_of_(report),
        columns_(assign_columns(report, column_of_)),
        nodes_(report.nodes.size()) {
    std::iota(nodes_.begin(), nodes_.end(), 0);
  }

  std::string every_node_html() const { return table(nodes_, title()); }

  std::string worst_nodes_html() const {
    std::vector<std::pair<Rank, std::uint32_t>> ranks;
    for (const std::uint32_t node : nodes_) {
      Rank worst = report_.nodes[node].absence ? Rank{false, 0} : Rank{true, 1};
      for (const NicRef nic : report_.nics_of(node)) worst = std::min(worst, rank(nic));
      ranks.emplace_back(worst, node);
    }
    std::sort(ranks.begin(), ranks.end());
    std::vector<std::uint32_t> worst;
    for (std::size_t i = 0; i < worst_nodes_shown; ++i) worst.push_back(ranks[i].second);
    return table(worst, fmt::format("{}: the {} worst nodes", title(), worst.size()));
  }

  // The browser lays out only the blocks that are in view.
  std::string blocks_html() const {
    std::string html;
    for (std::size_t first = 0; first < nodes_.size(); first += max_table_nodes) {
      const std::span block(&nodes_[first], std::min(max_table_nodes, nodes_.size() - first));
      html += "<div class=\"block\">" + table(block, "") + "</div>";
    }
    return folded_html(fmt::format("{}: all {} nodes", title(), nodes_.size()), html);
  }

  // A dot for each NIC, in strips of nodes, drawn as one path for each shade.
  std::string overview_html() const {
    constexpr std::size_t strip_nodes = 256;
    constexpr std::size_t strip_width = 1024;
    constexpr std::size_t margin = 150;
    const std::size_t dot = strip_width / std::min(strip_nodes, nodes_.size());
    const std::size_t dot_height = columns_.size() > 8 ? 2 : 4;
    const std::size_t strip_height = std::max<std::size_t>(columns_.size() * dot_height + 6, 16);
    std::map<std::string_view, std::string> paths;
    std::string marks;
    for (const std::uint32_t node : nodes_) {
      const std::size_t x = margin + node % strip_nodes * dot;
      const std::size_t top = 6 + node / strip_nodes * strip_height;
      if (node % strip_nodes == 0) {
        marks += fmt::format(R"(<text x="{}" y="{}" text-anchor="end">{}</text>)", margin - 8, top + 10,
                             escape_html(report_.nodes[node].name));
      }
      for (const NicRef nic : report_.nics_of(node)) {
        const std::size_t y = top + column_of_[nic] * dot_height;
        paths[cell(nic).style()] += fmt::format("M{} {}h{}v{}h-{}z", x, y, dot, dot_height, dot);
        if (report_.summary(nic).blame <= Blame::doubt) continue;
        marks += fmt::format(R"(<circle class="ring" cx="{}" cy="{}" r="5"><title>{}</title></circle>)", x + dot / 2,
                             y + dot_height / 2, escape_html(nic_label(report_, nic)));
      }
    }
    std::string shapes;
    for (const auto& [shade, path] : paths) shapes += fmt::format(R"(<path class="{}" d="{}"/>)", shade, path);
    const std::size_t height = 12 + (nodes_.size() + strip_nodes - 1) / strip_nodes * strip_height;
    return svg_figure_html(title() + ": every NIC, with nodes across, rails down and a ring around each fault",
                           margin + strip_width + 8, height, shapes + marks);
  }

 private:
  using Rank = std::pair<bool, double>;  // whether the figure is light, then its merit

  std::string title() const { return fmt::format("{}, {}", series_label(series_), unit_.name()); }

  HeatCell cell(NicRef nic) const {
    const auto figure = figures_[nic].overall(series_.test);
    return {figure, figures_[nic].failed ? "failed" : "", figure ? shading_.of_nic(nic, *figure) : Shade::usual,
            report_.summary(nic).blame};
  }

  Rank rank(NicRef nic) const {
    const HeatCell own = cell(nic);
    if (!own.figure) return own.failure.empty() ? Rank{true, 1} : Rank{false, 0};
    return {own.shade < Shade::past_limit, shading_.yardsticks().merit(nic, *own.figure)};
  }

  std::string tooltip(NicRef nic) const {
    const NicFigures& best = figures_[nic];
    return nic_label(report_, nic) + (best.send ? ", send " + unit_.text(*best.send) : "") +
           (best.receive ? ", receive " + unit_.text(*best.receive) : "");
  }

  // Without a caption it is one of many blocks, which tooltips would make several times larger.
  std::string table(std::span<const std::uint32_t> nodes, const std::string& caption) const {
    std::string headings;
    for (const RailColumn& column : columns_) {
      headings += "<th>" + (column.rail ? fmt::format("<small>rail {}</small>", *column.rail) : "") +
                  escape_html(column.device) + "</th>";
    }
    std::string rows;
    for (const std::uint32_t node : nodes) {
      const Inventory& facts = report_.nodes[node];
      std::vector<std::string> cells(columns_.size(), "<td></td>");
      for (const NicRef nic : report_.nics_of(node)) {
        cells[column_of_[nic]] = cell(nic).html(unit_, caption.empty() ? "" : tooltip(nic));
      }
      if (report_.nics_of(node).empty() && facts.absence) {
        cells = {fmt::format(R"(<td class="failed text" colspan="{}">{}</td>)", columns_.size(),
                             escape_html(facts.absence->code))};
      }
      rows += "<tr>" + text_element("th", facts.name) + join(cells, "") + "</tr>\n";
    }
    return heat_table_html(caption, headings, rows);
  }

  const RunRecord& report_;
  FigureSeries series_;
  PerNic<NicFigures> figures_;
  Shading shading_;
  FigureUnit unit_;
  PerNic<std::size_t> column_of_;
  std::vector<RailColumn> columns_;
  std::vector<std::uint32_t> nodes_;
};

}  // namespace

std::string node_heat_maps_html(const RunRecord& report) {
  const bool large = report.nodes.size() > max_table_nodes;
  std::string overview;
  std::string tables;
  std::string blocks;
  for (const FigureSeries& series : headline_series(report)) {
    const NodeHeatMap map(report, series);
    if (large && overview.empty()) overview = map.overview_html();
    tables += large ? map.worst_nodes_html() : map.every_node_html();
    if (large) blocks += map.blocks_html();
  }
  if (tables.empty()) return "";
  return "<p>Each cell is one NIC: its best figure with any peer, in its worse direction. Retests are left out.</p>" +
         shading_key_html(report, "the median of similar NICs on its rail") + overview + side_by_side_html(tables) +
         blocks;
}

}  // namespace rdma_probe::report
