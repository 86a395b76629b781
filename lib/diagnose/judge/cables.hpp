#pragma once

#include <functional>

#include "judge/steps.hpp"

namespace rdma_probe::judge {

// One flow of a sweep.
struct FlowRef {
  const SweepResult* sweep = nullptr;
  std::uint16_t index = 0;
};

// A bad cable of a leaf, with the flows that it has spoilt.
struct Cable {
  std::vector<FlowRef> flows;
  std::vector<std::string> hops;
  std::optional<Direction> direction;  // it sends from the leaf
  std::string last_router;
};

struct Cables {
  std::vector<Cable> found;
  bool more_traces_would_help = false;
};

// Which of a leaf's cables the traces show to be bad. It is the same search, over the routers' addresses. A leaf
// `is_cleared` if it has done well with a third.
Cables find_cables(const Draft& draft, LeafId leaf, Symptom symptom, const std::vector<bool>& suspect_leaves,
                   const std::function<bool(LeafId)>& is_cleared);
// What the bursts of degraded flows show. The score is a share of the other flows' rate, or that of lost packets.
Shortfall shortfall_of(const Draft& draft, const std::vector<FlowRef>& flows, Symptom symptom);

}  // namespace rdma_probe::judge
