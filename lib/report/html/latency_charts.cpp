#include <fmt/format.h>

#include <algorithm>

#include "report/html/axis.hpp"
#include "report/html/markup.hpp"
#include "report/html/pictures.hpp"
#include "report/wording.hpp"

namespace rdma_probe::report {
namespace {

constexpr std::size_t max_ranges = 16;

struct LinkLatency {
  const Trial* trial;
  LatencyFigures us;
};

std::string range_svg(const LatencyFigures& us, const Axis& x, double y) {
  const double median = x.position(us.median);
  return fmt::format(R"(<title>min {}, median {}, p99 {}, p99.9 {}, max {}</title>)", figure_text(us.min),
                     figure_text(us.median), figure_text(us.p99), figure_text(us.p999), figure_text(us.max)) +
         fmt::format(R"(<path class="whisker" d="M{} {}H{}M{} {}v10"/>)", x.position(us.min), y, x.position(us.max),
                     x.position(us.p999), y - 5) +
         fmt::format(R"(<path class="bar" d="M{0} {1}H{2}v8H{0}z"/><circle cx="{0}" cy="{3}" r="4.5" fill="#0a2342"/>)",
                     median, y - 4, x.position(us.p99), y);
}

std::string ranges_html(const RunRecord& report, const FigureSeries& series, std::vector<LinkLatency> links) {
  constexpr double row_height = 20;
  constexpr double plot_width = 340;
  std::string title = series_label(series) + ", us";
  if (links.size() > max_ranges) {
    title += fmt::format(": the {} slowest of {} links", max_ranges, links.size());
    std::partial_sort(links.begin(), links.begin() + max_ranges, links.end(),
                      [](const LinkLatency& a, const LinkLatency& b) { return a.us.median > b.us.median; });
    links.resize(max_ranges);
  }
  double least = links.front().us.min;
  double greatest = 0;
  std::size_t label_width = 0;
  for (const LinkLatency& link : links) {
    least = std::min(least, link.us.min);
    greatest = std::max({greatest, link.us.median, link.us.max});
    label_width = std::max(label_width, text_width(link_label(report, *link.trial)));
  }
  const double left = 16 + 7.2 * static_cast<double>(std::min<std::size_t>(label_width, 80));
  const double bottom = row_height * static_cast<double>(links.size());
  const Axis x = Axis::logarithmic(least, greatest, left, left + plot_width);
  std::string svg = x.across_svg(0, bottom);
  double y = row_height / 2;
  for (const LinkLatency& link : links) {
    svg += fmt::format(R"(<g>{}<text x="0" y="{}" dy="4">{}</text></g>)", range_svg(link.us, x, y), y,
                       escape_html(link_label(report, *link.trial)));
    y += row_height;
  }
  return svg_figure_html(title, static_cast<std::size_t>(left + plot_width) + 30, static_cast<std::size_t>(bottom) + 24,
                         svg);
}

std::string histogram_html(const FigureSeries& series, const std::vector<LinkLatency>& links) {
  constexpr double left = 56;
  constexpr double bar_width = 6;
  constexpr double bottom = 320;
  std::array<std::size_t, 64> counts{};
  constexpr double right = left + bar_width * counts.size();
  const auto [least, greatest] = std::minmax_element(
      links.begin(), links.end(), [](const LinkLatency& a, const LinkLatency& b) { return a.us.median < b.us.median; });
  const Axis x = Axis::logarithmic(least->us.median, greatest->us.median, left, right);
  for (const LinkLatency& link : links) {
    ++counts[std::min(static_cast<std::size_t>((x.position(link.us.median) - left) / bar_width), counts.size() - 1)];
  }
  const Axis y = Axis::from_zero(std::max<double>(*std::max_element(counts.begin(), counts.end()), 6), bottom, 10);
  std::string svg = x.across_svg(10, bottom) + y.upwards_svg(left, right);
  for (std::size_t i = 0; i < counts.size(); ++i) {
    // One slow link among thousands must still show.
    const double top = std::min(y.position(static_cast<double>(counts[i])), bottom - 3);
    if (counts[i] == 0) continue;
    svg += fmt::format(R"(<path class="bar" d="M{} {}V{}h{}V{}z"><title>{}</title></path>)", left + bar_width * i,
                       bottom, top, bar_width - 1, bottom, counted(counts[i], "link"));
  }
  return svg_figure_html(series_label(series) + ": links by their median in us", static_cast<std::size_t>(right) + 30,
                         static_cast<std::size_t>(bottom) + 24, svg);
}

}  // namespace

std::string latency_charts_html(const RunRecord& report) {
  std::string html;
  for (const FigureSeries& series : headline_series(report)) {
    std::vector<LinkLatency> links;
    for (const Trial& trial : report.trials) {
      if (trial.outcome.latency_us && belongs_to(trial, series)) links.push_back({&trial, *trial.outcome.latency_us});
    }
    if (!links.empty()) html += ranges_html(report, series, links);
    if (links.size() > max_ranges) html += histogram_html(series, links);
  }
  if (html.empty()) return "";
  return "<p class=\"key\">The line runs from the least sample to the greatest. The dot is the median, the bar ends at "
         "the 99th percentile and the tick is the 99.9th. Half the round trip for write and send, the whole for read "
         "and atomics.</p>" +
         side_by_side_html(html);
}

}  // namespace rdma_probe::report
