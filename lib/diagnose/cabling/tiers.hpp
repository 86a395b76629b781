#pragma once

#include <map>
#include <vector>

#include "cabling/wiring.hpp"

namespace rdma_probe::cabling {

// How many cables go to each neighbouring switch.
using CableCounts = std::map<SwitchIndex, int>;

// The switches in tiers, by their cables alone. Each vector is indexed by switch.
struct Tiers {
  std::vector<int> tier;  // 1 for a leaf, 2 for a spine and so on; 0 for a switch that reaches no host
  std::vector<int> host_links;
  std::vector<CableCounts> neighbours;
  // The switches of tier 1 that reach the spines only through another, and that other leaf.
  std::map<SwitchIndex, SwitchIndex> hanging;

  // The cables to switches of the next tier down.
  CableCounts below(SwitchIndex at) const;
  // The switches of each tier, with the leaves at index 1.
  std::vector<std::vector<SwitchIndex>> members() const;
};

Tiers find_tiers(const Wiring& wiring);

}  // namespace rdma_probe::cabling
