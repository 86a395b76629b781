#pragma once

#include <vector>

#include "base/table.hpp"
#include "report/report.hpp"

namespace rdma_probe::report {

// The least, median and greatest figure on each rail, two tests to a table. Of more than `max_rails` it shows those
// with failures or the worst figures against like NICs, and one row for all rails together.
std::vector<Table> rail_spread_tables(const Report& report, std::size_t max_rails);

}  // namespace rdma_probe::report
