#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "model/run_record.hpp"
#include "report/clock.hpp"
#include "report/html/axis.hpp"
#include "report/html/markup.hpp"
#include "report/html/pictures.hpp"
#include "report/sections.hpp"
#include "report/wording.hpp"

namespace rdma_probe::report {
namespace {

constexpr std::size_t most_rows = 128;
constexpr std::size_t most_marks_in_a_row = 100;
constexpr std::size_t most_listed_events = 500;
constexpr std::size_t most_open_events = 12;
constexpr double right = 1160;
constexpr double row_height = 18;
constexpr double narrowest_cell = 4;

struct RateShade {
  double least_share;
  std::string_view style;
};
using RateShades = std::array<RateShade, 3>;

// Only what the judge takes for a dip is dark.
RateShades rate_shades(const Policy& policy) {
  return {{{std::max(policy.slow_link_share, policy.dip_share), "s1"}, {policy.dip_share, "s2"}, {0, "s4"}}};
}

struct TimelineRow {
  std::array<std::vector<const RateSeries*>, 2> series;  // sent, received
  std::vector<const Event*> events;
};

class TimelinePicture {
 public:
  explicit TimelinePicture(const RunRecord& report)
      : report_(report), shades_(rate_shades(report.policy)), named_(report), rows_(report) {
    for (const RateSeries& series : report.timeline.series) {
      const std::optional<NicRef> nic = named_.find(series);
      if (!nic || series.gbps.empty()) continue;
      const bool receives = series.direction == "receive";
      const auto count = static_cast<double>(series.gbps.size());
      rows_[*nic].series[receives ? 1 : 0].push_back(&series);
      mean_gbps_.add(kind_of(*nic, receives), std::accumulate(series.gbps.begin(), series.gbps.end(), 0.0) / count);
      end_s_ = std::max(end_s_, series.start_s + series.interval_s * (count - 1));
    }
    for (const Event& event : report.timeline.events) {
      for (const auto nic : {named_.find(event), event.peer ? named_.find(*event.peer) : std::nullopt}) {
        if (nic) rows_[*nic].events.push_back(&event);
      }
      end_s_ = std::max(end_s_, event.at_s);
    }
  }

  std::string html() const {
    std::vector<NicRef> nics = report_.nics();
    std::erase_if(nics, [&](NicRef nic) {
      return rows_[nic].series[0].empty() && rows_[nic].series[1].empty() && rows_[nic].events.empty();
    });
    if (nics.empty()) return "";
    const Unit unit = end_s_ > 7200 ? Unit{3600, "hours"} : end_s_ > 300 ? Unit{60, "minutes"} : Unit{1, "seconds"};
    std::string caption = fmt::format("Each NIC's sending above its receiving, against time in {}", unit.name);
    if (const auto start = timestamp_of(report_.timeline, 0)) caption += " since " + clock_text(*start);
    if (nics.size() > most_rows) caption += fmt::format(": the {} of {} that matter most", most_rows, nics.size());
    choose_rows(nics);
    std::size_t label_width = 0;
    for (const NicRef nic : nics) label_width = std::max(label_width, text_width(nic_label(report_, nic)));
    const double left = 32 + 8 * static_cast<double>(std::min<std::size_t>(label_width, 60));
    const Axis axis = Axis::from_zero(end_s_ / unit.seconds, left, right);
    const auto x_of = [&](double at_s) { return axis.position(at_s / unit.seconds); };
    const double bottom = row_height * static_cast<double>(nics.size()) + 4;
    std::string svg = axis.across_svg(0, bottom);
    double top = 4;
    for (const NicRef nic : nics) svg += row_svg(nic, std::exchange(top, top + row_height), x_of);
    return svg_figure_html(caption, static_cast<std::size_t>(right) + 24, static_cast<std::size_t>(bottom) + 22, svg);
  }

 private:
  using Kind = std::tuple<std::optional<std::uint32_t>, std::optional<double>, bool>;  // rail, stated rate, direction
  struct Unit {
    double seconds;
    std::string_view name;
  };

  Kind kind_of(NicRef nic, bool receives) const {
    return {report_.summary(nic).rail, report_.nic(nic).rate_gbps, receives};
  }

  void choose_rows(std::vector<NicRef>& nics) const {
    const auto weight = [&](NicRef nic) { return std::pair(report_.summary(nic).blame, rows_[nic].events.size()); };
    std::stable_sort(nics.begin(), nics.end(), [&](NicRef a, NicRef b) { return weight(a) > weight(b); });
    nics.resize(std::min(nics.size(), most_rows));
    const auto place = [&](NicRef nic) { return std::pair(report_.summary(nic).rail, nic); };
    std::sort(nics.begin(), nics.end(), [&](NicRef a, NicRef b) { return place(a) < place(b); });
  }

  template <class Place>
  std::string row_svg(NicRef nic, double top, const Place& x_of) const {
    const bool fault = report_.summary(nic).blame > Blame::doubt;
    std::string svg = fmt::format(R"(<text x="{}" y="{}" text-anchor="end"{}>{}{}</text>)", x_of(0) - 8, top + 11,
                                  fault ? R"( class="strong")" : "",
                                  fault                                        ? "✕ "
                                  : report_.summary(nic).blame == Blame::doubt ? "? "
                                                                               : "",
                                  escape_html(nic_label(report_, nic)));
    for (const bool receives : {false, true}) {
      for (const RateSeries* series : rows_[nic].series[receives ? 1 : 0])
        svg +=
            strip_svg(*series, mean_gbps_.median(kind_of(nic, receives)).value_or(0), top + (receives ? 7 : 0), x_of);
    }
    const std::vector<const Event*>& events = rows_[nic].events;
    const std::size_t stride = events.size() / most_marks_in_a_row + 1;
    for (std::size_t index = 0; index < events.size(); index += stride) {
      const Event& event = *events[index];
      const bool sends = named_.find(event) == nic;
      const double x = x_of(event.at_s);
      svg += fmt::format(R"(<rect class="event" x="{}" y="{}" width="{:.1f}" height="{}"><title>{}</title></rect>)", x,
                         top + (event.peer && !sends ? 7 : 0), std::max(x_of(event.at_s + event.for_s) - x, 3.0),
                         event.peer ? 7 : 14, escape_html(event_sentence(event)));
    }
    return svg;
  }

  // Intervals too narrow to see are drawn together, and so are neighbours of one shade.
  template <class Place>
  std::string strip_svg(const RateSeries& series, double usual_gbps, double top, const Place& x_of) const {
    const auto edge = [&](std::size_t index) {
      return x_of(series.start_s + series.interval_s * static_cast<double>(index));
    };
    std::string svg;
    const RateShade* open = nullptr;
    std::size_t open_since = 0;
    const auto close = [&](std::size_t end) {
      if (open != nullptr)
        svg += fmt::format(R"(<path class="{}" d="M{} {}H{}v7H{}z"/>)", open->style, edge(open_since), top, edge(end),
                           edge(open_since));
      open_since = end;
    };
    for (std::size_t begin = 0, end = 0; begin < series.gbps.size(); begin = end) {
      double sum_gbps = 0;
      while (end < series.gbps.size() && edge(end) - edge(begin) < narrowest_cell) sum_gbps += series.gbps[end++];
      const RateShade* shade = std::find_if(shades_.begin(), shades_.end() - 1, [&](const RateShade& each) {
        return sum_gbps > each.least_share * usual_gbps * static_cast<double>(end - begin);
      });
      if (shade != open) close(begin);
      open = shade;
    }
    close(series.gbps.size());
    return svg;
  }

  const RunRecord& report_;
  RateShades shades_;
  NamedNics named_;
  PerNic<TimelineRow> rows_;
  PeerFigures<Kind> mean_gbps_;
  double end_s_ = 0;
};

std::string event_list_html(const std::vector<Event>& events) {
  std::vector<std::string> sentences;
  for (std::size_t index = 0; index < std::min(events.size(), most_listed_events); ++index)
    sentences.push_back(event_sentence(events[index]));
  if (events.size() > sentences.size()) sentences.emplace_back("The JSON and CSV reports hold the rest.");
  const std::string list = list_html("ul", sentences);
  return events.size() <= most_open_events ? list : folded_html(counted(events.size(), "event"), list);
}

}  // namespace

std::string timeline_html(const RunRecord& report) {
  const Timeline& timeline = report.timeline;
  if (timeline.series.empty() && timeline.events.empty()) return "";
  const RateShades shades = rate_shades(report.policy);
  std::string key = "<p class=\"key\">Rate against similar NICs: ";
  for (const RateShade& shade : shades) {
    key +=
        fmt::format("<span class=\"{}\">{}</span>", shade.style,
                    &shade == &shades.back() ? "less: a dip" : fmt::format("{:.0f}% or more", 100 * shade.least_share));
  }
  key += " <span class=\"fault\">event</span> <span>blank: no flow, or not observed</span></p>\n";
  return TimelinePicture(report).html() + key + event_list_html(timeline.events);
}

}  // namespace rdma_probe::report
