#pragma once

#include <string>
#include <vector>

#include "model/run_record.hpp"
#include "report/export/mooncake_topology.hpp"

namespace rdma_probe::report {

// A record for each client and server of the report, without the NIC pairs that gave no figure. Where a figure is not
// quite what Mooncake means, or machine ids collide, it adds to `warnings`. Throws UsageError if nothing can be
// exported.
std::vector<MooncakeRecord> mooncake_records(const RunRecord& report, std::vector<std::string>& warnings);

}  // namespace rdma_probe::report
