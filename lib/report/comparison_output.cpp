#include <algorithm>

#include "base/table.hpp"
#include "report/comparison.hpp"
#include "report/wording.hpp"

namespace rdma_probe::report {
namespace {

std::string state_cell(const Change& change, const std::optional<std::string>& status, std::optional<double> figure) {
  if (!figure) return status.value_or("");
  return change.unit == "Gb/s" ? FigureUnit::of_bandwidth(*figure).text_with_name(*figure)
                               : figure_text(*figure) + " us";
}

std::vector<std::string> change_row(const Change& change) {
  return {change.regression ? "!" : "",
          std::string(name_of(change.change)),
          change.test.value_or(change.what),
          change.subject,
          state_cell(change, change.old_status, change.old_figure),
          state_cell(change, change.new_status, change.new_figure),
          change.change_percent ? fmt::format("{:+.1f}%", *change.change_percent) : ""};
}

}  // namespace

std::string comparison_text(const Comparison& comparison) {
  Table table{
      "", {{""}, {"Change", Align::left}, {"What", Align::left}, {"Where", Align::left}, {"Old"}, {"New"}, {"By"}}, {}};
  for (const Change& change : comparison.changes) table.rows.push_back(change_row(change));
  std::string text = table.rows.empty() ? "" : table_text(table).substr(1) + "\n";
  for (const std::string& note : comparison.notes) text += paragraph_text("Note: ", note);
  const auto regressions = std::count_if(comparison.changes.begin(), comparison.changes.end(),
                                         [](const Change& change) { return change.regression; });
  return text + fmt::format("{}; {}; {} unchanged\n",
                            regressions > 0 ? counted(regressions, "regression") + " (!)" : "No regression",
                            counted(comparison.changes.size() - regressions, "other change"),
                            counted(comparison.unchanged_figures, "figure"));
}

}  // namespace rdma_probe::report
