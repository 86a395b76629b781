#include "fabric/matching.hpp"

#include <random>
#include <set>

#include "base/error.hpp"
#include "mooncake_sample.hpp"
#include "support/catch.hpp"

namespace rdma_probe::plan {
namespace {

struct MatchScore {
  std::size_t pairs = 0;
  double latency_us = 0;
};

MatchScore score_of(const std::vector<fabric::MatchCell>& cells, const std::vector<std::size_t>& chosen) {
  MatchScore score{chosen.size(), 0};
  std::set<std::string> sources;
  std::set<std::string> destinations;
  for (const std::size_t index : chosen) {
    score.latency_us += cells[index].latency_us.value();
    sources.insert(cells[index].source);
    destinations.insert(cells[index].destination);
  }
  REQUIRE(sources.size() == chosen.size());
  REQUIRE(destinations.size() == chosen.size());
  return score;
}

// Tries every choice for each row of a full grid of cells.
MatchScore brute_force(const std::vector<fabric::MatchCell>& grid, std::size_t columns, std::size_t row,
                       unsigned taken) {
  if (row * columns == grid.size()) return {};
  MatchScore best = brute_force(grid, columns, row + 1, taken);
  for (std::size_t column = 0; column < columns; ++column) {
    const auto latency_us = grid[row * columns + column].latency_us;
    if (!latency_us || (taken >> column & 1U) != 0) continue;
    const MatchScore rest = brute_force(grid, columns, row + 1, taken | 1U << column);
    const MatchScore with{rest.pairs + 1, rest.latency_us + *latency_us};
    if (with.pairs > best.pairs || (with.pairs == best.pairs && with.latency_us < best.latency_us)) best = with;
  }
  return best;
}

TEST_CASE("the matching equals brute force, with unequal counts and missing pairs") {
  std::mt19937 random(7);
  for (int attempt = 0; attempt < 600; ++attempt) {
    const std::size_t rows = 1 + random() % 6;
    const std::size_t columns = 1 + random() % 6;
    const auto missing_percent = random() % 90;
    const auto distinct_values = attempt % 2 == 0 ? 4U : 100000U;
    std::vector<fabric::MatchCell> grid;
    for (std::size_t i = 0; i < rows * columns; ++i) {
      grid.push_back({std::to_string(i / columns), std::to_string(i % columns), 0, 1, {}});
      if (random() % 100 >= missing_percent) grid.back().latency_us = 0.01 * (random() % distinct_values);
    }
    const auto partitions = fabric::match_per_numa_pair(grid);
    REQUIRE(partitions.size() == 1);
    const MatchScore found = score_of(grid, partitions[0].cells);
    const MatchScore best = brute_force(grid, columns, 0, 0);
    REQUIRE(found.pairs == best.pairs);
    REQUIRE(found.latency_us == Approx(best.latency_us).margin(1e-9));
  }
}

TEST_CASE("one more matched pair outweighs any latency") {
  const auto partitions =
      fabric::match_per_numa_pair({{"a", "x", 0, 0, 1.0}, {"a", "y", 0, 0, 1e300}, {"b", "x", 0, 0, 2.0}});
  CHECK(partitions.at(0).cells == std::vector<std::size_t>{1, 2});
}

TEST_CASE("each pair of NUMA nodes is matched apart, and a repeated pair counts at its fastest") {
  const auto partitions = fabric::match_per_numa_pair(
      {{"a", "x", 1, 0, 5.0}, {"a", "y", 1, 1, 9.0}, {"a", "x", 1, 0, 4.0}, {"b", "x", -1, 0, std::nullopt}});
  REQUIRE(partitions.size() == 3);
  CHECK(partitions[0].cells == std::vector<std::size_t>{2});
  CHECK(partitions[1].cells == std::vector<std::size_t>{1});
  CHECK(partitions[2].source_numa_node == -1);
  CHECK(partitions[2].cells.empty());
}

TEST_CASE("more NICs than any host has are refused") {
  std::vector<fabric::MatchCell> cells;
  for (std::size_t i = 0; i <= fabric::max_matched_nics; ++i) cells.push_back({std::to_string(i), "x", 0, 0, 1.0});
  CHECK_THROWS_AS(fabric::match_per_numa_pair(cells), UsageError);
}

TEST_CASE("the matching has the total latency of Mooncake's real sample in every partition") {
  const auto sample = read_mooncake_sample();
  if (!sample) return;
  const auto partitions = fabric::match_per_numa_pair(sample->cells);
  REQUIRE(partitions.size() == 4);
  for (const fabric::PartitionMatching& partition : partitions) {
    const auto key = fmt::format("{}-{}", partition.source_numa_node, partition.destination_numa_node);
    const MatchScore score = score_of(sample->cells, partition.cells);
    CHECK(score.pairs == 4);
    CHECK(score.latency_us == Approx(sample->matched_latency_us.at(key)));
  }
}

}  // namespace
}  // namespace rdma_probe::plan
