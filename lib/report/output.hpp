#pragma once

#include <vector>

#include "base/files.hpp"
#include "report/report.hpp"

namespace rdma_probe {

// Throws UsageError for an unknown extension or a path that cannot be written. It leaves nothing behind.
void check_output_paths(const std::vector<Path>& paths);
// Writes each file atomically, in the format that its extension names. After a failure it says so on stderr, makes sure
// that the JSON is saved somewhere, and returns false.
bool write_outputs(const Report& report, const std::vector<Path>& paths);

}  // namespace rdma_probe
