#include <fmt/format.h>
#include <fmt/ranges.h>

#include <span>

#include "base/json_writer.hpp"
#include "base/text.hpp"
#include "report/history/history.hpp"
#include "report/html/markup.hpp"
#include "report/wording.hpp"

namespace rdma_probe::report {
namespace {

const std::vector<Column> history_columns{{"Status", Align::left},
                                          {"Node", Align::left},
                                          {"Device", Align::left},
                                          {"GUID", Align::left},
                                          {"Outages"},
                                          {"Failed"},
                                          {"Latest % of peers", Align::left}};

std::vector<std::string> history_row(const NicHistory& nic) {
  const std::vector<float> percents = nic.peer_percents();
  const std::span<const float> latest = std::span(percents).last(std::min<std::size_t>(percents.size(), 6));
  return {std::string(name_of(nic.status)),
          nic.node,
          node::device_label(nic.device, nic.port),
          nic.guid.value_or(""),
          std::to_string(nic.outages()),
          fmt::format("{} of {}", nic.failures(), nic.readings.size()),
          fmt::format("{:.0f}", fmt::join(latest, " "))};
}

// Every picture has the same scales: all the reports across, and 50 to 110% of the peers upwards.
std::string trend_svg(const NicHistory& nic, std::size_t report_count) {
  constexpr double width = 240;
  constexpr double height = 36;
  const auto y_of = [](double percent) { return 3 + (110 - std::clamp(percent, 50.0, 110.0)) / 60 * (height - 6); };
  std::string points;
  std::string marks;
  for (const NicReading& reading : nic.readings) {
    const double x =
        6 + (width - 12) * reading.report / static_cast<double>(std::max<std::size_t>(report_count - 1, 1));
    if (reading.peer_percent) points += fmt::format("{:.0f},{:.0f} ", x, y_of(*reading.peer_percent));
    if (reading.failed())
      marks += fmt::format(R"(<text x="{:.0f}" y="{}" text-anchor="middle">✕</text>)", x, height - 1);
  }
  return fmt::format(
      R"(<svg width="{0}" height="{1}"><path class="grid" d="M0 {2}H{0}"/><polyline class="trend" points="{3}"/>{4}</svg>)",
      width, height, y_of(100), points, marks);
}

std::string trends_html(std::span<const NicHistory> nics, std::size_t report_count) {
  if (nics.empty()) return "";
  std::string html = "<table class=\"trends\"><tr>";
  for (const Column& column : history_columns) html += text_element("th", column.heading);
  html += "<th>Trend</th></tr>\n";
  for (const NicHistory& nic : nics) {
    html += "<tr>";
    for (const std::string& cell : history_row(nic)) html += text_element("td", cell);
    html += "<td>" + trend_svg(nic, report_count) + "</td></tr>\n";
  }
  return html + "</table>";
}

}  // namespace

std::string history_summary(const History& history) {
  const auto day = [](const HistoryReport& report) {
    return report.finished_at.value_or("an unknown day").substr(0, report.finished_at ? 10 : 99);
  };
  return fmt::format("{} of {} marked, in {} from {} to {}", history.marked_nics(), counted(history.nics.size(), "NIC"),
                     counted(history.reports.size(), "report"), day(history.reports.front()),
                     day(history.reports.back()));
}

std::string history_text(const History& history) {
  Table table{.columns = history_columns};
  for (const NicHistory& nic : std::span(history.nics).first(history.marked_nics()))
    table.rows.push_back(history_row(nic));
  return paragraph_text("rdma-probe: ", history_summary(history)) + table_text(table);
}

std::string history_json(const History& history) {
  const auto write_reading = [](JsonWriter& json, const NicReading& reading) {
    const bool failed = reading.failed();
    json.value(Members{[&](auto&& member) {
      member("report", reading.report);
      member("peer_percent", reading.peer_percent);
      member("failed", IfSet{failed});
    }});
  };
  const auto write_nic = [&](JsonWriter& json, const NicHistory& nic) {
    json.value(Members{[&](auto&& member) {
      nic.visit_fields(member);
      member("outages", nic.outages());
      member("failures", nic.failures());
      member("readings", each_of(nic.readings, write_reading));
    }});
  };
  const Members document{[&](auto&& member) {
    member("schema", "rdma-probe-history/1");
    member("reports", history.reports);
    member("skipped", history.skipped);
    member("nics", each_of(history.nics, write_nic));
  }};
  return json_text(document, json_of_measurements);
}

std::string history_html(const History& history) {
  const std::span<const NicHistory> nics = history.nics;
  const std::size_t marked = history.marked_nics();
  const std::size_t count = history.reports.size();
  const std::string header =
      fmt::format("<header class=\"{}\"><h1>NIC history</h1>{}</header>\n", marked > 0 ? "faulty" : "healthy",
                  text_element("p", history_summary(history)));
  const std::string key =
      "<p class=\"key\">A trend runs from the first report to the last. Its grey line is the peers' median, "
      "its foot is half of that, and ✕ is a run that named the NIC.</p>\n";
  return page_html(
      "rdma-probe: NIC history",
      header + key + section_html("marked", "Marked NICs", trends_html(nics.first(marked), count)) +
          section_html("others", "Other NICs",
                       folded_html(counted(nics.size() - marked, "NIC"), trends_html(nics.subspan(marked), count))) +
          section_html("skipped", "Files that were passed over", list_html("ul", history.skipped)));
}

}  // namespace rdma_probe::report
