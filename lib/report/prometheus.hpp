#pragma once

#include <string>

#include "report/report.hpp"

namespace rdma_probe::report {

// A file for node_exporter's textfile collector: gauges in base units, with no timestamps and no job ids.
std::string render_prometheus(const Report& report);

}  // namespace rdma_probe::report
