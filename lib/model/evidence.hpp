#pragma once

#include <optional>
#include <vector>

#include "model/inventory.hpp"
#include "model/outcome.hpp"
#include "model/policy.hpp"
#include "model/settings.hpp"
#include "model/timeline.hpp"

namespace rdma_probe {
inline namespace model {

struct Trial {
  Measurement measurement;
  Outcome outcome;
  std::uint32_t round = 0;
  std::optional<std::uint32_t> rail;  // where both ends are on the same one
  bool matched = false;               // matrix mode: the NIC pair is in the best matching
};

// What the user asked for: no retest, reverse, baseline or reach check.
inline bool is_primary(const Trial& trial) {
  return trial.measurement.purpose == Purpose::measure && !trial.measurement.retest;
}

// Everything that the judge goes by. A report holds all of it.
struct Evidence {
  std::vector<Inventory> nodes;
  PlanSettings settings;
  Policy policy;
  std::vector<Trial> trials;  // in the order measured, reach checks included
  std::uint32_t rounds = 0;
  bool interrupted = false;
  Timeline timeline;
};

// The runner takes reach checks first; then sweeps; then latency; then bandwidth. Measurements start in the order
// given, and overlap where they share no NIC and their nodes have cores to spare. Retests overlap only where they share
// no node.
struct Round {
  std::vector<Measurement> measurements;
  std::optional<std::uint32_t> max_concurrent;  // over the whole fabric; reach checks are exempt
};

}  // namespace model
}  // namespace rdma_probe
