#pragma once

#include <string>
#include <vector>

#include "cabling/fabric_map.hpp"
#include "model/inventory.hpp"

namespace rdma_probe::coordinator {

// Gives each NIC its switch and port. Returns a note if the map lacks NICs that it ought to have.
std::optional<std::string> place_nics(const cabling::FabricMap& map, std::vector<Inventory>& nodes);

}  // namespace rdma_probe::coordinator
