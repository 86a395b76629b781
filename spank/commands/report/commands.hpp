#pragma once

#include "cli/program.hpp"

namespace rdma_probe::commands {

ExitStatus export_report(const cli::Arguments& arguments);
ExitStatus judge_report(const cli::Arguments& arguments);

}  // namespace rdma_probe::commands
