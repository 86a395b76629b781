#pragma once

#include <string>

#include "report/report.hpp"

namespace rdma_probe::report {

// One page that needs no other file, no network and no script.
std::string render_html(const Report& report);

}  // namespace rdma_probe::report
