#pragma once

#include "model/run_record.hpp"

namespace rdma_probe::report {

enum class Detail : std::uint8_t {
  screen,  // a large run is summarised, and long lists are cut short
  all,     // every result, finding and note
};
// Plain text of about 120 columns, ending with the verdict.
std::string render_terminal(const RunRecord& report, Detail detail = Detail::screen);

// One page that needs no other file, no network and no script.
std::string render_html(const RunRecord& report);

// A heading and a row for each result. What was not measured is an empty field.
std::string render_csv(const RunRecord& report);
// The same for a report that does not keep its results: they are added as they are read, and the rest at the end.
void add_csv_row(std::string& rows, const RunRecord& report, const Trial& trial);
void complete_csv(std::string& rows, const RunRecord& report);

// A file for node_exporter's textfile collector: gauges in base units, with no timestamps and no job ids.
std::string render_prometheus(const RunRecord& report);
// The same, but the text takes the memory of the report's trials, which are gone afterwards.
std::string render_prometheus_dropping_results(RunRecord& report);

}  // namespace rdma_probe::report
