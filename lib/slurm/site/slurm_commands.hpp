#pragma once

#include <string>
#include <vector>

#include "client/commands.hpp"

namespace rdma_probe::site {

using Nodes = std::vector<std::string>;

// A line for the user, on standard error.
void tell(std::string_view message);

// Those of `nodes` that are not among `others`, in their order.
Nodes nodes_except(Nodes nodes, const Nodes& others);

// Ours, less all that would be taken for an option.
std::vector<std::string> environment_without_job_options();

}  // namespace rdma_probe::site
