#pragma once

#include <string>
#include <vector>

#include "cabling/wiring.hpp"

namespace rdma_probe::cabling {

// A host that the map names. It points into the Wiring.
struct Host {
  std::string name;
  // The name without its digits, which sites give to hosts of one kind. Empty where the map's names follow no scheme.
  std::string family;
  std::uint32_t model = 0;  // of most of its adapters
  int fastest_mbps = 0;
  // These three are parallel, in the order of the devices' names.
  std::vector<const HostLink*> links;
  std::vector<std::string> labels;
  std::vector<SwitchIndex> leaves;
};

// In the order of their names. A name on more adapters than any machine holds is a placeholder, and is left out.
std::vector<Host> find_hosts(const Wiring& wiring);

}  // namespace rdma_probe::cabling
