#pragma once

#include <string>
#include <vector>

#include "base/table.hpp"
#include "report/figures.hpp"

// The tables that the terminal and the HTML page share.
namespace rdma_probe::report {

struct ResultTables {
  Table bandwidth;
  Table latency;
  std::vector<std::string> footnotes;  // errors and notes; the rows refer to them as [1], [2], ...
};

std::vector<const Trial*> all_trials(const Report& report);
// A row for each trial, sorted by link, test and size.
ResultTables result_tables(const Report& report, std::vector<const Trial*> trials);
// Which GPU each NIC was paired with, and how.
Table gpu_table(const Report& report);
// The matched NIC pairs of a matrix, by pair of NUMA nodes.
Table matching_table(const Report& report, const HostPair& pair, const std::vector<FigureSeries>& series);

}  // namespace rdma_probe::report
