#pragma once

#include <string>
#include <vector>

#include "report/report.hpp"

namespace rdma_probe::report {

// What the results have to say where they are not listed one by one: errors by kind, notes by text, and which GPU paths
// were used, each with how often.
std::vector<std::string> result_remarks(const Report& report);

}  // namespace rdma_probe::report
