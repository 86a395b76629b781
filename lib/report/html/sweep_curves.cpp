#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/units.hpp"
#include "report/html/axis.hpp"
#include "report/html/markup.hpp"
#include "report/html/pictures.hpp"
#include "report/wording.hpp"

namespace rdma_probe::report {
namespace {

using CurvePoints = std::map<std::uint64_t, double>;  // by size

struct Curve {
  std::string label;
  CurvePoints points;
};

using CurvesByLink = std::map<std::pair<NicRef, NicRef>, Curve>;

// Every curve differs from the others in its dashes as well as its colour.
constexpr std::array<std::pair<std::string_view, std::string_view>, 8> curve_strokes{{{"#17497d", "none"},
                                                                                      {"#d55e00", "8 4"},
                                                                                      {"#007a5a", "2 3"},
                                                                                      {"#a3487f", "10 3 2 3"},
                                                                                      {"#1b2430", "16 4"},
                                                                                      {"#b07a00", "4 4"},
                                                                                      {"#2b8cc4", "10 3 2 3 2 3"},
                                                                                      {"#6b7480", "2 8"}}};

std::vector<Curve> curves_to_draw(const CurvesByLink& links) {
  std::vector<Curve> curves;
  std::map<std::uint64_t, std::vector<double>> by_size;
  for (const auto& link : links) {
    if (links.size() <= curve_strokes.size()) curves.push_back(link.second);
    for (const auto& [size, figure] : link.second.points) by_size[size].push_back(figure);
  }
  if (!curves.empty()) return curves;
  curves = {{fmt::format("median of {} links", links.size()), {}}, {"least", {}}, {"greatest", {}}};
  for (const auto& [size, figures] : by_size) {
    const Spread spread = spread_of(figures).value_or(Spread{});
    curves[0].points[size] = spread.median;
    curves[1].points[size] = spread.min;
    curves[2].points[size] = spread.max;
  }
  return curves;
}

std::string sweep_html(Test test, Transport transport, const std::vector<Curve>& curves) {
  constexpr double left = 56;
  constexpr double right = 540;
  constexpr double top = 10;
  constexpr double bottom = 240;
  std::vector<double> sizes;
  std::vector<double> figures;
  for (const Curve& curve : curves) {
    for (const auto& [size, figure] : curve.points) {
      sizes.push_back(static_cast<double>(size));
      figures.push_back(figure);
    }
  }
  const Spread size_range = spread_of(sizes).value_or(Spread{});
  const Spread range = spread_of(figures).value_or(Spread{});
  const FigureUnit unit = FigureUnit::of_test(test, range.max);
  const Axis x = Axis::of_sizes(size_range.min, size_range.max, left, right);
  const Axis y = is_latency(test) ? Axis::logarithmic(range.min, range.max, bottom, top)
                                  : Axis::from_zero(unit.scaled(range.max), bottom, top);
  std::string svg = x.across_svg(top, bottom) + y.upwards_svg(left, right);
  double key_y = bottom + 36;
  for (std::size_t i = 0; i < curves.size(); ++i, key_y += 16) {
    const auto& [colour, dashes] = curve_strokes[i];
    std::string points;
    for (const auto& [size, figure] : curves[i].points) {
      const double px = x.position(static_cast<double>(size));
      const double py = y.position(unit.scaled(figure));
      points += fmt::format("{},{} ", px, py);
      svg += fmt::format(R"(<circle cx="{}" cy="{}" r="2.5" fill="{}"><title>{}: {}</title></circle>)", px, py, colour,
                         format_size(size), unit.text(figure));
    }
    const std::string stroke = fmt::format(R"(class="curve" stroke="{}" stroke-dasharray="{}")", colour, dashes);
    svg +=
        fmt::format(R"(<polyline {0} points="{1}"/><path {0} d="M{2} {3}h44"/><text x="{4}" y="{3}" dy="4">{5}</text>)",
                    stroke, points, left, key_y, left + 52, escape_html(curves[i].label));
  }
  return svg_figure_html(fmt::format("{}, {}, by message size", test_label(test, transport), unit.name()),
                         static_cast<std::size_t>(right) + 30, static_cast<std::size_t>(key_y), svg);
}

}  // namespace

std::string sweep_curves_html(const RunRecord& report) {
  std::string html;
  for (const FigureSeries& series : headline_series(report)) {
    const auto of_this_test = [&](const Trial& trial) {
      return belongs_to(trial, {series.test, series.transport, trial.measurement.size_bytes}) && figure_of(trial);
    };
    const auto of_other_size = [&](const Trial& trial) { return of_this_test(trial) && !belongs_to(trial, series); };
    if (std::none_of(report.trials.begin(), report.trials.end(), of_other_size)) continue;
    CurvesByLink links;
    for (const Trial& trial : report.trials) {
      if (!of_this_test(trial)) continue;
      Curve& curve = links[{trial.measurement.server, trial.measurement.client}];
      if (curve.label.empty()) curve.label = link_label(report, trial);
      curve.points[trial.measurement.size_bytes] = figure_of(trial).value_or(0);
    }
    html += sweep_html(series.test, series.transport, curves_to_draw(links));
  }
  return side_by_side_html(html);
}

}  // namespace rdma_probe::report
