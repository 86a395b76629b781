#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "report/clock.hpp"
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
  const Facts facts{{"Cluster", report.cluster.value_or("")},
                    {"Run", run_summary(report)},
                    {"Started", clock_text(report.started_at.value_or(""))},
                    {"Finished", clock_text(report.finished_at.value_or(""))},
                    {"Outcome", verdict_details(report)}};
  return fmt::format("<header id=\"verdict\" class=\"{}\"><h1>{}</h1>{}</header>\n", name_of(verdict),
                     verdict == Verdict::healthy  ? "✓ Healthy"
                     : verdict == Verdict::faulty ? "✕ Faulty"
                                                  : "? Untested",
                     facts_html("", facts));
}

std::string finding_html(const Finding& finding) {
  const auto [problem, grounds] = problem_and_grounds(finding);
  return fmt::format("<div class=\"finding\"><h3>{}: <span>{}</span></h3>{}{}{}</div>\n",
                     escape_html(finding_label(finding)), prose_html(problem),
                     grounds.empty() ? "" : "<p>" + prose_html(grounds) + "</p>", list_html("ul", finding.evidence),
                     finding.next_step ? "<p><b>Next:</b> " + prose_html(*finding.next_step) + "</p>" : "");
}

std::string findings_html(const std::vector<Finding>& findings) {
  constexpr std::size_t max_open = 10;
  std::array<std::string, 2> items;
  for (std::size_t i = 0; i < findings.size(); ++i) items[i < max_open ? 0 : 1] += finding_html(findings[i]);
  return items[0] + folded_html(fmt::format("{} more", findings.size() - max_open), items[1]);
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
  const std::string collectives = table_html(collective_table(report, lists_each));
  return collectives +
         (collectives.empty()
              ? ""
              : "<p class=\"key\">Bus bandwidth is as nccl-tests defines it, in bytes: 1 GB/s is 8 Gb/s.</p>") +
         table_html(nccl_library_table(report));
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

// For a reader who has neither the program nor its manual.
std::string terms_html(const RunRecord& report) {
  if (report.trials.empty()) return "";
  return list_html("ul",
                   {"rdma-probe sends test traffic between the NICs of a cluster's nodes, and names the part at fault.",
                    "A finding is a confirmed fault. A warning is a doubt.",
                    "A link is a pair of NICs, and each is the other's peer. A rail is one NIC on each node.",
                    "Similar NICs have the same kind and place in their nodes, and should therefore do equally well.",
                    "The tests have perftest's names. Rates count only the payload, in bits: 1 Gb/s is 1,000 Mb/s."});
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
                           section_html("warnings", "Warnings", findings_html(fold_node_warnings(report.warnings))) +
                           section_html("timeline", "Timeline", timeline_html(report)) +
                           section_html("soak", "Under load", table_html(soak_table(report, max_open_results))) +
                           section_html("nccl", "NCCL", nccl_html(report)) +
                           section_html("switches", "Switches", switch_picture_html(report)) +
                           section_html("heat-map", matrices.empty() ? "Nodes by rail" : "NIC by NIC",
                                        matrices.empty() ? node_heat_maps_html(report) : matrices) +
                           section_html("inventory", "Inventory", inventory_html(report)) +
                           section_html("spread", "Rails", spread_html(report)) +
                           section_html("sweeps", "Size sweeps", sweep_curves_html(report)) +
                           section_html("latency", "Latency distributions", latency_charts_html(report)) +
                           section_html("counters", "Counters that moved, in all", counters_html(report)) +
                           section_html("notes", "Notes", notes_html(report)) +
                           section_html("results", "Results", results_html(report)) +
                           section_html("terms", "Terms", terms_html(report)) + footer_html(report);
  return page_html(fmt::format("rdma-probe: {}, {}{}", name_of(report.verdict),
                               report.cluster ? "cluster " + *report.cluster + ", " : "", run_summary(report)),
                   body);
}

}  // namespace rdma_probe::report
