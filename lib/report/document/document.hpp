#pragma once

#include <functional>

#include "model/run_record.hpp"
#include "report/document/report_text.hpp"

// A run's record as JSON, which docs/report.schema.json describes.
namespace rdma_probe::report {

inline constexpr std::string_view report_schema = "rdma-probe/1";

// What a reader keeps of a report, whose whole takes several times the memory of what is shown.
enum class Keep : std::uint8_t {
  summary,  // the findings, and each node and NIC
  results,  // and the results, without the counters of mere traffic, and the inventories of the nodes named
  whole,    // and what only the judge and render_json() need
};
// Gets each result whole, in place of the record, once the mode and the nodes are known.
using TakeResult = std::function<void(const RunRecord&, const Trial&)>;

// Each result is on a line of its own.
std::string render_json(const RunRecord& report);
// Unknown fields are passed over, as are results of unknown kinds, with a note. The report of any release comes out as
// this release would have recorded it, less what that release did not store. Throws UsageError with the place of any
// damage.
RunRecord read_report(const ReportText& file, Keep keep, const TakeResult& take_result = {});
inline RunRecord read_report(const Path& path, Keep keep = Keep::whole) { return read_report(ReportText(path), keep); }

}  // namespace rdma_probe::report
