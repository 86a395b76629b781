#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cabling/wiring.hpp"

// Names from the free text with which InfiniBand nodes describe themselves.

namespace rdma_probe::cabling {

// Takes each switch's `name` as its description, and leaves a unique name there.
void name_switches(std::vector<Switch>& switches);
// Fills in `node` and `device` where the description is "HOST DEVICE" or "HOST", and no other host has the same.
void name_hosts(std::vector<HostLink>& links);

// Without its domain. An IPv4 address stays whole.
std::string_view short_host_name(std::string_view name);

}  // namespace rdma_probe::cabling
