#pragma once

#include "scenario.hpp"

namespace rdma_probe::plan {

// How reports compare with what was true. Each field counts scenarios, unless it says otherwise.
struct ScenarioScore {
  std::uint32_t scenarios = 0;
  std::uint32_t falsely_healthy = 0;
  std::uint32_t good_part_named = 0;
  std::uint32_t wrong_hop = 0;
  std::uint32_t wrong_exclude = 0;
  // Faults. One is not measurable where another fault or job hides it, or where it is a link that no scan uses.
  std::uint32_t measurable = 0;
  std::uint32_t named = 0;  // perhaps as part of something larger
  std::uint32_t named_exactly = 0;
  std::uint32_t not_measurable = 0;
  std::uint32_t quiet = 0;  // with neither a fault nor other traffic
  std::uint32_t quiet_with_a_finding = 0;
  std::uint32_t quiet_untested = 0;
  double time_s = 0;  // in all
  std::vector<std::string> complaints;
  RDMA_PROBE_FIELDS(scenarios, falsely_healthy, good_part_named, wrong_hop, wrong_exclude, measurable, named,
                    named_exactly, not_measurable, quiet, quiet_with_a_finding, quiet_untested, time_s, complaints)
};

// Adds one report, whose nodes are the scenario's in order, to the score.
void score_report(const Scenario& scenario, Stage stage, const RunRecord& report, ScenarioScore& score);

}  // namespace rdma_probe::plan
