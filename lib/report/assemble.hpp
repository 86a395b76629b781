#pragma once

#include <vector>

#include "report/report.hpp"

namespace rdma_probe::report {

// Adds this program's version and the time. Move the assessment in: the report keeps its trials.
Report make_report(const RunFacts& run, std::vector<Inventory> nodes, Assessment assessment);

}  // namespace rdma_probe::report
