#pragma once

#include <functional>

#include "plan/steps.hpp"

namespace rdma_probe::plan {

struct SoakFlow {
  Measurement load;
  std::optional<Measurement> latency;  // to measure on the same link meanwhile
  std::uint32_t sender_flows = 1;
  std::uint32_t receiver_flows = 1;
  std::optional<std::uint32_t> messages_in_flight;
  bool crosses_halves = false;
};

// Who sends to whom in each turn of a soak. A turn is a span in which the partners stay the same.
class SoakPlan {
 public:
  // Only NICs that have reached another take part.
  explicit SoakPlan(const Situation& now);

  std::uint32_t turns() const { return turns_; }
  double duration_s() const { return settings_.duration_s; }
  // Nodes whose agents have been lost meanwhile are left out.
  std::vector<SoakFlow> flows_of(std::uint32_t turn, const std::function<bool(std::uint32_t node)>& is_lost) const;

 private:
  std::optional<SoakFlow> flow_between(PortId from, PortId to) const;

  const Situation& now_;
  SoakSettings settings_;
  std::uint32_t turns_;
  std::vector<std::vector<PortId>> groups_;  // of NICs that load each other
  std::vector<double> best_gbps_;            // per rail, before the soak
};

// Carries out the plan. It gives the latest results of each NIC's flows that had no event, and failures that say
// nothing about the fabric.
using RunSoak = std::function<std::vector<Trial>(const SoakPlan&)>;

// Whether the soak's own flows can show which NICs are slow, so that they need not be measured one by one before it.
bool soak_measures_nics(const PlanSettings& settings);

// Of places on a rail.
struct SoakPairing {
  std::uint32_t from = 0;
  std::uint32_t to = 0;
};
std::vector<SoakPairing> soak_pairings(SoakPattern pattern, std::uint32_t count, std::uint32_t turn);

}  // namespace rdma_probe::plan
