#pragma once

#include <vector>

#include "base/config_file.hpp"
#include "model/policy.hpp"

namespace rdma_probe::options {

// Sets what the [judge] table gives. Throws UsageError with the place of an unknown key or a value out of range.
void read_policy(const std::vector<ConfigEntry>& entries, Policy& policy);

}  // namespace rdma_probe::options
