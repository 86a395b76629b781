#pragma once

#include <vector>

#include "cabling/tiers.hpp"

namespace rdma_probe::cabling {

// Of the switches without a tier that are cabled to `tier`, those that hang from it and are not above it.
std::vector<SwitchIndex> find_side_switches(const Tiers& tiers, int tier);

}  // namespace rdma_probe::cabling
