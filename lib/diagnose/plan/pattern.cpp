#include "plan/pattern.hpp"

namespace rdma_probe::plan {
namespace {

PlannedLinks loopback_links(const fabric::Fabric& fabric) {
  PlannedLinks links;
  for (const fabric::Rail& rail : fabric.rails) links.push_back({{rail.ports.front(), rail.ports.front()}});
  return links;
}

}  // namespace

Pattern pattern_for(const RunRecord& evidence) {
  const Mode mode = evidence.settings.mode.value_or(evidence.nodes.size() <= 2 ? Mode::pair : Mode::scan);
  const std::array patterns{&pair_pattern, &matrix_pattern, &scan_pattern, &full_pattern, &soak_pattern, &nccl_pattern};
  const Pattern& pattern =
      **std::find_if(patterns.begin(), patterns.end(), [&](auto each) { return each->mode == mode; });
  const bool has_peers = evidence.nodes.size() > 1 || pattern.coverage.across_rails;
  return has_peers ? pattern : Pattern{.mode = mode, .links = loopback_links};
}

std::vector<Pairing> pair_neighbours(const std::vector<std::uint32_t>& nodes) {
  std::vector<Pairing> pairings;
  std::vector<std::uint32_t> single;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (nodes[i] % 2 == 0 && i + 1 < nodes.size() && nodes[i + 1] == nodes[i] + 1) {
      pairings.push_back({nodes[i], nodes[i + 1]});
      ++i;
    } else {
      single.push_back(nodes[i]);
    }
  }
  for (std::size_t i = 0; i + 1 < single.size(); i += 2) pairings.push_back({single[i], single[i + 1]});
  if (single.size() % 2 == 1 && !pairings.empty()) pairings.push_back({pairings.front().server, single.back(), 1});
  return pairings;
}

std::vector<Pairing> round_robin(std::uint32_t count) {
  std::vector<Pairing> pairings;
  const std::uint32_t turns = count % 2 == 0 ? count - 1 : count;
  for (std::uint32_t turn = 0; count > 1 && turn < turns; ++turn) {
    if (count % 2 == 0) pairings.push_back({turn, count - 1, turn});
    for (std::uint32_t step = 1; step <= turns / 2; ++step) {
      const std::uint32_t left = (turn + step) % turns;
      const std::uint32_t right = (turn + turns - step) % turns;
      pairings.push_back({std::min(left, right), std::max(left, right), turn});
    }
  }
  return pairings;
}

}  // namespace rdma_probe::plan
