#include "report/formats.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <set>

#include "base/text.hpp"
#include "report/sections.hpp"
#include "report/standing.hpp"
#include "report/wording.hpp"

namespace rdma_probe::report {
namespace {

// The most that each part may take.
struct ScreenBudget {
  std::size_t links = SIZE_MAX;
  std::size_t matrices = SIZE_MAX;
  std::size_t rails = SIZE_MAX;
  std::size_t soaked_nics = SIZE_MAX;
  std::size_t counter_lines = SIZE_MAX;
  std::size_t event_lines = SIZE_MAX;
  std::size_t note_lines = SIZE_MAX;
  std::size_t list_lines = SIZE_MAX;  // of the counters, notes, warnings and faults together
};

constexpr ScreenBudget summary_budget{64, 4, 8, 18, 3, 6, 4, 22};
constexpr ScreenBudget listing_budget{64, 4, 8, 18, 16, 16, 16, 160};
constexpr std::size_t least_warning_lines = 4;

std::size_t line_count(std::string_view text) { return std::count(text.begin(), text.end(), '\n'); }

// An item's lines, from the fullest form to a single line.
using ItemForms = std::array<std::string, 4>;

std::string first_line_of(const std::string& paragraph) {
  return line_count(paragraph) > 1 ? paragraph.substr(0, paragraph.find('\n')) + "...\n" : paragraph;
}

ItemForms plain_forms(std::string_view prefix, std::string_view text) {
  const std::string paragraph = paragraph_text(prefix, text);
  return {paragraph, paragraph, paragraph, first_line_of(paragraph)};
}

// What is wrong, the evidence and the next step each begin a line. The further facts go first, and then the evidence.
ItemForms finding_forms(std::string_view prefix, const Finding& finding) {
  const std::string indent(prefix.size(), ' ');
  const auto [problem, grounds] = problem_and_grounds(finding);
  const std::string label = finding_label(finding) + ": ";
  const std::string head = paragraph_text(prefix, label + std::string(problem));
  const std::string body = grounds.empty() ? "" : paragraph_text(indent, grounds);
  std::string facts;
  for (const std::string& fact : finding.evidence) facts += paragraph_text(indent + "- ", fact);
  const std::string next = finding.next_step ? paragraph_text(indent + "Next: ", *finding.next_step) : "";
  return {head + body + facts + next, head + body + next, head + next,
          first_line_of(paragraph_text(prefix, label + finding.reason))};
}

// In the fullest form that fits, else a line each for as many as fit.
template <class Items, class Describe>
std::string list_text(std::string_view prefix, const Items& items, std::size_t max_lines, Describe describe,
                      bool& shortened) {
  const std::size_t shown = items.size() > max_lines ? max_lines - 1 : items.size();
  ItemForms lists;
  for (std::size_t i = 0; i < shown; ++i) {
    const ItemForms forms = describe(prefix, items[i]);
    for (std::size_t form = 0; form < forms.size(); ++form) lists[form] += forms[form];
  }
  shortened |= shown < items.size() || line_count(lists.front()) > max_lines;
  if (shown < items.size()) return lists.back() + fmt::format("{}... and {} more\n", prefix, items.size() - shown);
  return *std::find_if(lists.begin(), lists.end() - 1,
                       [&](const std::string& text) { return line_count(text) <= max_lines; });
}

std::string listing_text(const RunRecord& report, std::vector<const Trial*> trials) {
  const ResultTables tables = result_tables(report, std::move(trials));
  std::string text = table_text(tables.bandwidth) + table_text(tables.latency);
  for (std::size_t i = 0; i < tables.footnotes.size(); ++i) {
    text += (i == 0 ? "\n" : "") + paragraph_text(fmt::format("[{}] ", i + 1), tables.footnotes[i]);
  }
  return text;
}

bool has_more_links_than(const RunRecord& report, std::size_t limit) {
  std::set<std::pair<NicRef, NicRef>> links;
  for (const Trial& trial : report.trials) {
    if (is_primary(trial)) links.emplace(trial.measurement.server, trial.measurement.client);
    if (links.size() > limit) return true;
  }
  return false;
}

// Empty where there are too many to show.
std::string matrices_text(const RunRecord& report, std::size_t max_matrices) {
  const std::vector<HostPair> pairs = host_pairs(report);
  if (pairs.size() > max_matrices) return "";
  const std::vector<FigureSeries> series = headline_series(report);
  std::string text;
  for (const HostPair& pair : pairs) text += matrix_text(report, pair, series);
  return text;
}

std::vector<const Trial*> trials_outside_matrices(const RunRecord& report) {
  const std::vector<FigureSeries> series = headline_series(report);
  std::vector<const Trial*> trials = all_trials(report);
  std::erase_if(trials, [&](const Trial* trial) {
    return trial->measurement.purpose == Purpose::reach || trial->measurement.purpose == Purpose::control ||
           std::any_of(series.begin(), series.end(), [&](const FigureSeries& one) { return belongs_to(*trial, one); });
  });
  return trials;
}

struct ResultsText {
  std::string text;
  bool lists_every_result = false;
  bool is_summary = false;
};

ResultsText results_text(const RunRecord& report, Detail detail) {
  const ScreenBudget budget = detail == Detail::all ? ScreenBudget{} : summary_budget;
  const Mode mode = report.mode;
  ResultsText results;
  results.lists_every_result =
      detail == Detail::all || (mode == Mode::pair && !has_more_links_than(report, budget.links));
  if (mode == Mode::matrix) results.text = matrices_text(report, budget.matrices);
  results.is_summary = mode == Mode::pair ? !results.lists_every_result : results.text.empty();
  if (results.is_summary && !report.timeline.soak) {
    for (const Table& table : rail_spread_tables(report, budget.rails)) results.text += table_text(table);
  }
  results.text += table_text(soak_table(report, budget.soaked_nics));
  if (results.lists_every_result || !results.is_summary) {
    results.text +=
        listing_text(report, results.lists_every_result ? all_trials(report) : trials_outside_matrices(report));
    results.text += table_text(gpu_table(report));
  }
  results.text += table_text(collective_table(report, detail == Detail::all)) + table_text(nccl_library_table(report));
  return results;
}

// The list is meant to be pasted, so it is never folded or cut. One that would push the report off the screen goes
// above it.
std::string with_exclude_option(const std::string& body, const RunRecord& report) {
  const std::string option = printable(exclude_option(report));
  if (option.empty()) return body;
  const std::string lead_in = "To keep jobs off them: ";
  if (lead_in.size() + option.size() <= 2 * screen_columns) return body + lead_in + option + "\n";
  return option + "\n" + body + lead_in + "use the long line above this report\n";
}

std::string how_to_see_all(const RunRecord& report) {
  const auto outputs = report.options.find("output");
  for (const std::string& file : split(outputs == report.options.end() ? "" : outputs->second, ",")) {
    if (!to_lower(file).ends_with(".json")) continue;
    return printable(fmt::format("The lines below are cut short; to see all, run `rdma-probe report {} --all`",
                                 shell_quote(file))) +
           "\n";
  }
  return "The lines below are cut short; to see all, add --output=FILE.json and run `rdma-probe report FILE.json "
         "--all`\n";
}

}  // namespace

std::string render_terminal(const RunRecord& report, Detail detail) {
  const ResultsText results = results_text(report, detail);
  const ScreenBudget budget = detail == Detail::all ? ScreenBudget{}
                              : results.is_summary  ? summary_budget
                                                    : listing_budget;
  std::vector<std::string> notes = report.notes;
  if (!results.lists_every_result) {
    for (std::string& remark : result_remarks(report)) notes.push_back(std::move(remark));
  }
  const auto counter_forms = [&](std::string_view prefix, const MovedCounter& counter) {
    return plain_forms(prefix, counter_sentence(report, counter));
  };
  const auto event_forms = [](std::string_view prefix, const Event& event) {
    return plain_forms(prefix, event_sentence(event));
  };
  bool shortened = false;
  const std::string counters =
      list_text("Counter: ", moved_counters(report), budget.counter_lines, counter_forms, shortened);
  const std::string events = list_text("Event:   ", report.timeline.events, budget.event_lines, event_forms, shortened);
  const std::string remarks = list_text("Note:    ", notes, budget.note_lines, plain_forms, shortened);
  // The faults, and then the warnings, may have the lines that the others have left.
  const std::size_t room = budget.list_lines - line_count(counters) - line_count(remarks);
  const std::vector<Finding> doubts = fold_node_warnings(report.warnings);
  const std::string faults = list_text("FAULT:   ", report.findings, room - (doubts.empty() ? 0 : least_warning_lines),
                                       finding_forms, shortened);
  const std::string lists = counters + events + remarks +
                            list_text("Warning: ", doubts, room - line_count(faults), finding_forms, shortened) +
                            faults;
  const bool has_codes = !report.findings.empty() || !report.warnings.empty();
  const std::string body = paragraph_text("rdma-probe: ", run_summary(report)) + results.text + "\n" +
                           (shortened ? how_to_see_all(report) : "") + lists +
                           (has_codes ? std::string(findings_page_hint) + "\n" : "");
  return with_exclude_option(body, report) +
         fmt::format("Verdict: {} ({})\n", name_of(report.verdict), verdict_details(report));
}

}  // namespace rdma_probe::report
