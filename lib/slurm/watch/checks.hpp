#pragma once

#include "options/settings.hpp"
#include "watch/orders.hpp"

namespace rdma_probe::watch {

options::RunSettings settings_for_checks();
// Adds the watch's own traffic to the sample: reach checks where the job's traffic is missing, and bursts where it
// flows.
void check_nics(Orders& orders, const std::vector<Inventory>& nodes, const options::RunSettings& settings,
                JobSample& sample);

}  // namespace rdma_probe::watch
