#pragma once

#include <string>
#include <vector>

#include "base/files.hpp"
#include "model/run_record.hpp"

namespace rdma_probe::report {

// In these paths %j stands for the job, %s for the step, %t for the time and %% for a percent sign.

// Throws UsageError for an unknown extension.
void check_output_formats(const std::vector<Path>& paths);
// And for a path that cannot be written. It leaves nothing behind.
void check_output_paths(const std::vector<Path>& paths);
// Writes each file atomically, in the format that its extension names. After a failure it says so on stderr, makes sure
// that the JSON is saved somewhere, and returns false.
bool write_outputs(const RunRecord& report, const std::vector<Path>& paths);
// The same for a report that is saved already. Its JSON is copied as it is, with whatever a later release put in it.
bool convert_report(const Path& file, const std::vector<Path>& paths);
bool is_metrics_path(const Path& path);
// Writes `text` to each of these paths, whose names are filled in from `report`.
bool write_metrics(std::string_view text, const RunRecord& report, const std::vector<Path>& paths);
struct WrittenOutputs {
  bool complete = true;
  std::string complaints;  // lines for stderr
};
// As write_outputs(), but it leaves the printing to the caller.
WrittenOutputs try_outputs(const RunRecord& report, const std::vector<Path>& paths);
// Saves the JSON wherever it can, and gives the lines for stderr that say where.
std::string rescue_results(const RunRecord& report);
// The file behind any symbolic links. Throws UsageError unless it can be created or replaced.
Path writable_target(const Path& path);

}  // namespace rdma_probe::report
