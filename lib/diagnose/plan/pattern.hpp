#pragma once

#include <vector>

#include "fabric/fabric.hpp"

namespace rdma_probe::plan {

struct PlannedLink {
  fabric::Link link;
  std::uint32_t round = 0;  // of the pattern's measuring rounds
  std::uint32_t phase = 0;  // links of one round and phase share no NIC
};
using PlannedLinks = std::vector<PlannedLink>;

// Who talks to whom. Each pattern is one file in patterns/.
struct Pattern {
  Mode mode = Mode::pair;
  fabric::Coverage coverage;
  // The links that it measures if every NIC works.
  PlannedLinks (*links)(const fabric::Fabric&) = nullptr;
  // More links, for when those might all have a bad NIC at one end. They are measured one way, for the baseline.
  PlannedLinks (*baseline_links)(const fabric::Fabric&) = nullptr;
  std::size_t least_peers = 0;  // a NIC that is left with fewer gets new ones
  bool checks_reverse = false;  // a default run also measures the direction that was not asked for
};

extern const Pattern pair_pattern;
extern const Pattern matrix_pattern;
extern const Pattern scan_pattern;
extern const Pattern full_pattern;
extern const Pattern soak_pattern;
extern const Pattern nccl_pattern;

Pattern pattern_for(const RunRecord& evidence);

// Of nodes, or of places in a list.
struct Pairing {
  std::uint32_t server = 0;
  std::uint32_t client = 0;
  std::uint32_t turn = 0;
};

// First and second node, third and fourth. Those left without a partner pair up, and the last of them borrows one.
std::vector<Pairing> pair_neighbours(const std::vector<std::uint32_t>& nodes);
// Every two places once, by the circle method: in count - 1 turns, or count where that is odd.
std::vector<Pairing> round_robin(std::uint32_t count);

}  // namespace rdma_probe::plan
