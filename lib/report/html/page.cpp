#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "report/formats.hpp"
#include "report/html/markup.hpp"
#include "report/html/pictures.hpp"
#include "report/sections.hpp"
#include "report/standing.hpp"
#include "report/wording.hpp"

namespace rdma_probe::report {
namespace {

constexpr std::size_t max_listed_results = 2048;
constexpr std::size_t max_open_results = 64;

std::string verdict_html(const RunRecord& report) {
  const Verdict verdict = report.verdict;
  return fmt::format(
      "<header id=\"verdict\" class=\"{}\"><h1>{}</h1>{}{}</header>\n", name_of(verdict),
      verdict == Verdict::healthy  ? "✓ Healthy"
      : verdict == Verdict::faulty ? "✕ Faulty"
                                   : "? Untested",
      text_element("p", run_summary(report)),
      text_element("p", verdict_details(report) + (report.finished_at ? ", " + *report.finished_at : "")));
}

std::string findings_html(const std::vector<Finding>& findings) {
  constexpr std::size_t max_open = 10;
  std::array<std::string, 2> items;
  for (std::size_t i = 0; i < findings.size(); ++i) {
    items[i < max_open ? 0 : 1] += "<li>" + text_element("b", finding_label(findings[i])) + ": " +
                                   escape_html(findings[i].reason) + list_html("ul", findings[i].evidence) + "</li>\n";
  }
  const auto list = [](const std::string& html) { return html.empty() ? "" : "<ul>" + html + "</ul>"; };
  return list(items[0]) + folded_html(fmt::format("{} more", findings.size() - max_open), list(items[1])) +
         (findings.empty() ? "" : "<p class=\"key\">" + escape_html(findings_page_hint) + "</p>\n");
}

std::string exclude_html(const RunRecord& report) {
  constexpr std::size_t max_open_length = 400;
  const std::string exclude = exclude_option(report);
  if (exclude.empty()) return "";
  const std::string option = text_element("code", exclude);
  if (exclude.size() > max_open_length) return folded_html("The option that keeps jobs off them", option);
  return "<p>To keep jobs off them: " + option + "</p>\n";
}

std::string spread_html(const RunRecord& report) {
  std::string html;
  if (report.nodes.size() <= 2) return html;
  for (const Table& table : rail_spread_tables(report, SIZE_MAX)) html += table_html(table);
  return html;
}

std::string nccl_html(const RunRecord& report) {
  const bool lists_each = report.collectives.size() <= max_open_results;
  return table_html(collective_table(report, lists_each)) + table_html(nccl_library_table(report));
}

std::string counters_html(const RunRecord& report) {
  std::vector<std::string> sentences;
  for (const MovedCounter& counter : moved_counters(report)) sentences.push_back(counter_sentence(report, counter));
  return list_html("ul", sentences);
}

std::string notes_html(const RunRecord& report) {
  constexpr std::size_t max_remarks = 20;
  std::vector<std::string> notes = report.notes;
  const std::vector<std::string> remarks = result_remarks(report);
  notes.insert(notes.end(), remarks.begin(), remarks.begin() + std::min(remarks.size(), max_remarks));
  if (remarks.size() > max_remarks) notes.push_back(fmt::format("... and {} more", remarks.size() - max_remarks));
  return list_html("ul", notes);
}

// Of a large run, only the failures and retests.
std::string results_html(const RunRecord& report) {
  std::vector<const Trial*> trials = all_trials(report);
  const bool complete = trials.size() <= max_listed_results;
  if (!complete) {
    std::erase_if(trials, [](const Trial* trial) { return !trial->outcome.failure && !trial->measurement.retest; });
    trials.resize(std::min(trials.size(), max_listed_results));
  }
  const ResultTables tables = result_tables(report, trials);
  std::string html = table_html(tables.bandwidth) + table_html(tables.latency) + list_html("ol", tables.footnotes);
  if (complete) {
    html += table_html(gpu_table(report));
    return trials.size() <= max_open_results ? html : folded_html("All " + counted(trials.size(), "result"), html);
  }
  return fmt::format("<p>The JSON and CSV reports hold all {} results.</p>", report.trials.size()) +
         folded_html(fmt::format("{} failures and retests", trials.size()), html);
}

std::string footer_html(const RunRecord& report) {
  std::string text = "rdma-probe " + report.version.value_or("");
  for (const auto& [name, value] : report.options) text += fmt::format(" --{}={}", name, shell_quote(value));
  return text_element("footer", text);
}

}  // namespace

std::string render_html(const RunRecord& report) {
  const std::string matrices = matrix_heat_maps_html(report);
  const std::string body = verdict_html(report) +
                           section_html("findings", "Findings", findings_html(report.findings) + exclude_html(report)) +
                           section_html("warnings", "Warnings", findings_html(report.warnings)) +
                           section_html("timeline", "Timeline", timeline_html(report)) +
                           section_html("soak", "Under load", table_html(soak_table(report, max_open_results))) +
                           section_html("nccl", "NCCL", nccl_html(report)) +
                           section_html("switches", "Switches", switch_picture_html(report)) +
                           section_html("heat-map", matrices.empty() ? "Nodes by rail" : "NIC by NIC",
                                        matrices.empty() ? node_heat_maps_html(report) : matrices) +
                           section_html("spread", "Rails", spread_html(report)) +
                           section_html("sweeps", "Size sweeps", sweep_curves_html(report)) +
                           section_html("latency", "Latency distributions", latency_charts_html(report)) +
                           section_html("counters", "Counters that moved", counters_html(report)) +
                           section_html("notes", "Notes", notes_html(report)) +
                           section_html("results", "Results", results_html(report)) + footer_html(report);
  return page_html(fmt::format("rdma-probe: {}, {}", name_of(report.verdict), run_summary(report)), body);
}

}  // namespace rdma_probe::report
