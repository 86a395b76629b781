#include "cabling/link_rate.hpp"

#include <fmt/format.h>

#include <array>

#include "base/text.hpp"

namespace rdma_probe::cabling {
namespace {

struct LaneSpeed {
  std::string_view name;
  int mbps;
};

constexpr auto lane_speeds = std::to_array<LaneSpeed>({{"SDR", 2'000},
                                                       {"DDR", 4'000},
                                                       {"QDR", 8'000},
                                                       {"FDR10", 10'000},
                                                       {"FDR", 13'636},
                                                       {"EDR", 25'000},
                                                       {"HDR", 50'000},
                                                       {"NDR", 100'000},
                                                       {"XDR", 200'000}});
constexpr int max_lanes = 12;

}  // namespace

std::string LinkRate::text() const {
  for (const LaneSpeed& speed : lane_speeds) {
    if (speed.mbps == lane_mbps) return fmt::format("{}x{}", lanes, speed.name);
  }
  return "an unknown rate";
}

bool LinkRate::is_last_resort() const { return lanes == 1 || lane_mbps == lane_speeds.front().mbps; }

int parse_link_lanes(std::string_view word) {
  const std::string_view width = word.substr(0, word.find_first_of("xX"));
  const int lanes = width.size() < word.size() ? parse_number<int>(width).value_or(0) : 0;
  return lanes >= 1 && lanes <= max_lanes ? lanes : 0;
}

LinkRate parse_link_rate(std::string_view word) {
  const int lanes = parse_link_lanes(word);
  if (lanes == 0) return {};
  word.remove_prefix(word.find_first_of("xX") + 1);
  for (const LaneSpeed& speed : lane_speeds) {
    if (speed.name == word) return {lanes, speed.mbps};
  }
  return {};
}

}  // namespace rdma_probe::cabling
