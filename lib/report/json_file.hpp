#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/files.hpp"
#include "report/report.hpp"
#include "report/report_text.hpp"

namespace rdma_probe::report {

// What a reader keeps of a report, whose whole takes several times the memory of what is shown. All of it is checked.
struct Keep {
  // What only the judge and render_json() need: reach checks, counters of mere traffic, and the inventories' NICs
  // other than those on a fabric map.
  bool evidence = true;
  // Gets each result whole, in place of the report.
  std::function<void(const Report&, const Trial&)> take_result;
  // Reads the results after all else, so that `take_result` can rely on the run and its nodes in any file.
  bool results_last = false;
};

// docs/report.schema.json describes it. Each result is on a line of its own.
std::string render_json(const Report& report);
// Unknown fields are passed over, as are results of unknown kinds, with a note. Throws UsageError with `origin` and the
// place of any damage.
Report parse_report(std::string_view text, std::string_view origin);
Report read_report(const ReportText& file, const Keep& keep);
Report read_report(const Path& path, const Keep& keep = {});

}  // namespace rdma_probe::report
