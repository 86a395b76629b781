#pragma once

#include <vector>

#include "cli/program.hpp"

namespace rdma_probe {

std::vector<Command> run_commands();
std::vector<Command> node_commands();
std::vector<Command> report_commands();
std::vector<Command> doctor_commands();

}  // namespace rdma_probe
