#pragma once

#include <vector>

#include "cli/program.hpp"

namespace rdma_probe::commands {

std::vector<cli::Command> run_commands();
std::vector<cli::Command> node_commands();
std::vector<cli::Command> fabric_commands();
std::vector<cli::Command> report_commands();
std::vector<cli::Command> site_commands();
std::vector<cli::Command> watch_commands();
std::vector<cli::Command> doctor_commands();

}  // namespace rdma_probe::commands
