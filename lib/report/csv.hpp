#pragma once

#include <string>

#include "report/report.hpp"

namespace rdma_probe::report {

// A heading and a row for each result. What was not measured is an empty field.
std::string render_csv(const Report& report);
// The same for a report that did not keep its results: they are added as they are read, and the rest at the end.
void add_csv_row(std::string& rows, const Report& report, const Trial& trial);
void complete_csv(std::string& rows, const Report& report);

}  // namespace rdma_probe::report
