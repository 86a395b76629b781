#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "fabric/matching.hpp"

namespace rdma_probe::plan {

// Mooncake's published measurement of two healthy hosts with eight NICs each.
struct MooncakeSample {
  std::vector<fabric::MatchCell> cells;
  std::vector<double> bandwidth_gbps;                // per cell
  std::map<std::string, double> matched_latency_us;  // the total of its own matching, per "SRC-DST"
};

// Absent where the sample data is not beside the checkout.
std::optional<MooncakeSample> read_mooncake_sample();

}  // namespace rdma_probe::plan
