#pragma once

#include <string>

#include "report/report.hpp"

namespace rdma_probe::report {

// A file for node_exporter's textfile collector: gauges in base units, with no timestamps and no job ids.
std::string render_prometheus(const Report& report);
// The same, but the text takes the memory of the report's trials, which are gone afterwards.
std::string render_prometheus_dropping_results(Report& report);

}  // namespace rdma_probe::report
