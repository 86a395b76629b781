#pragma once

#include <map>

#include "report/report.hpp"

namespace rdma_probe::site {

// A node is good if every NIC that a job would use on it was shown to be good, and it is clear of every fault. It is
// bad if a job must avoid it.
std::map<std::string, NicStatus> node_standings(const report::Report& report);

}  // namespace rdma_probe::site
