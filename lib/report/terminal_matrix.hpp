#pragma once

#include <string>
#include <vector>

#include "report/figures.hpp"

namespace rdma_probe::report {

// A grid for each series with the matching marked, then the matching as a list.
std::string matrix_text(const Report& report, const HostPair& pair, const std::vector<FigureSeries>& series);

}  // namespace rdma_probe::report
