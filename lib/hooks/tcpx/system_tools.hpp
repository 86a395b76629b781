#pragma once

#include <string>
#include <vector>

#include "base/deadline.hpp"

namespace rdma_probe::tcpx {

// Runs a program, by absolute path, with the PATH and HOME of a login and nothing of the job's environment.
// Gives its output, or throws Error with its status and what it wrote to stderr.
std::string run_system_tool(std::vector<std::string> argv, std::string_view input, Deadline deadline);

}  // namespace rdma_probe::tcpx
