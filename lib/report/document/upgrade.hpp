#pragma once

#include "report/document/document.hpp"

namespace rdma_probe::report {

// The thresholds that a report has if it does not state them.
Policy policy_before_reading();
bool has_nic_figures(const RunRecord& run);
// Works out what an earlier release did not store, as far as it follows from the rest. The remainder stays unknown.
void upgrade(RunRecord& run, Keep keep, bool has_settings, std::string_view origin);

}  // namespace rdma_probe::report
