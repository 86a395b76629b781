#pragma once

#include "report/report.hpp"

namespace rdma_probe::report {

// Gives each device its card's GUID and its best figures, from the inventories and the results.
void summarize_nics(Report& report);

}  // namespace rdma_probe::report
