#pragma once

#include <string>

#include "model/run_record.hpp"

// Each gives markup, or nothing where the report has no such results.
namespace rdma_probe::report {

// Nodes down, rails across, for each test.
std::string node_heat_maps_html(const RunRecord& report);
// The client's NICs down, the server's across, for each pair of hosts and each test.
std::string matrix_heat_maps_html(const RunRecord& report);
// The leaves and spines that are known, with the cable of each path or switch finding marked.
std::string switch_picture_html(const RunRecord& report);
// NICs down, time across, with the events marked.
std::string timeline_html(const RunRecord& report);
// The NICs and nodes that findings and warnings name, then all the NICs by their kind.
std::string inventory_html(const RunRecord& report);
std::string sweep_curves_html(const RunRecord& report);
std::string latency_charts_html(const RunRecord& report);

}  // namespace rdma_probe::report
