#pragma once

#include <string>
#include <string_view>

#include "base/files.hpp"
#include "report/report.hpp"

namespace rdma_probe::report {

inline constexpr std::size_t max_report_bytes = std::size_t{512} << 20;

// docs/report.schema.json describes it. Each result is on a line of its own.
std::string render_json(const Report& report);
// Unknown fields are passed over, as are results of unknown kinds, with a note. Throws UsageError with `origin` and the
// place of any damage.
Report parse_report(std::string_view text, std::string_view origin);
Report read_report(const Path& path);

}  // namespace rdma_probe::report
