#pragma once

#include <string>

#include "report/report.hpp"

namespace rdma_probe::report {

// A heading and a row for each result. What was not measured is an empty field.
std::string render_csv(const Report& report);

}  // namespace rdma_probe::report
