#pragma once

#include "cli/program.hpp"

namespace rdma_probe {

ExitStatus export_report(const Arguments& arguments);

}  // namespace rdma_probe
