#include "fabric/matching.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <string_view>

#include "base/error.hpp"

namespace rdma_probe::fabric {
namespace {

// Compared in this order, so that no latency, however large, outweighs one more matched pair.
struct MatchCost {
  long missing = 0;
  double latency_us = 0;

  MatchCost operator+(const MatchCost& other) const { return {missing + other.missing, latency_us + other.latency_us}; }
  MatchCost operator-(const MatchCost& other) const { return {missing - other.missing, latency_us - other.latency_us}; }
  bool operator<(const MatchCost& other) const {
    return missing != other.missing ? missing < other.missing : latency_us < other.latency_us;
  }
};

// The Hungarian method on a square matrix: each row joins along the cheapest alternating path.
class Assignment {
 public:
  explicit Assignment(const std::vector<std::vector<MatchCost>>& costs)
      : costs_(costs), size_(costs.size()), row_price_(size_), column_price_(size_ + 1), row_of_(size_ + 1, size_) {
    for (std::size_t row = 0; row < size_; ++row) add_row(row);
  }

  std::size_t row_of(std::size_t column) const { return row_of_[column]; }

 private:
  // Index size_ is a spare column that holds the new row, and as a row it means "none".
  void add_row(std::size_t new_row) {
    std::vector<std::optional<MatchCost>> slack(size_);
    std::vector<std::size_t> reached_from(size_, size_);
    std::vector<bool> visited(size_ + 1);
    std::size_t column = size_;
    row_of_[column] = new_row;
    while (row_of_[column] != size_) {
      visited[column] = true;
      const std::size_t row = row_of_[column];
      std::size_t nearest = size_;
      for (std::size_t other = 0; other < size_; ++other) {
        if (visited[other]) continue;
        const MatchCost reduced = costs_[row][other] - row_price_[row] - column_price_[other];
        if (!slack[other] || reduced < *slack[other]) {
          slack[other] = reduced;
          reached_from[other] = column;
        }
        if (nearest == size_ || *slack[other] < *slack[nearest]) nearest = other;
      }
      reprice(*slack[nearest], visited, slack);
      column = nearest;
    }
    for (; column != size_; column = reached_from[column]) row_of_[column] = row_of_[reached_from[column]];
  }

  void reprice(MatchCost step, const std::vector<bool>& visited, std::vector<std::optional<MatchCost>>& slack) {
    for (std::size_t column = 0; column <= size_; ++column) {
      if (visited[column]) {
        row_price_[row_of_[column]] = row_price_[row_of_[column]] + step;
        column_price_[column] = column_price_[column] - step;
      } else {
        slack[column] = *slack[column] - step;
      }
    }
  }

  const std::vector<std::vector<MatchCost>>& costs_;
  std::size_t size_;
  std::vector<MatchCost> row_price_;
  std::vector<MatchCost> column_price_;
  std::vector<std::size_t> row_of_;
};

std::vector<std::size_t> best_of(const std::vector<MatchCell>& cells, const std::vector<std::size_t>& usable) {
  std::map<std::string_view, std::size_t> rows;
  std::map<std::string_view, std::size_t> columns;
  for (const std::size_t index : usable) {
    rows.emplace(cells[index].source, rows.size());
    columns.emplace(cells[index].destination, columns.size());
  }
  const std::size_t size = std::max(rows.size(), columns.size());
  if (size > max_matched_nics) {
    throw UsageError("cannot match {} NICs on one NUMA node; the limit is {}", size, max_matched_nics);
  }

  std::vector<std::vector<MatchCost>> costs(size, std::vector<MatchCost>(size, MatchCost{1, 0}));
  std::vector<std::size_t> cell_at(size * size);
  for (const std::size_t index : usable) {
    const std::size_t row = rows[cells[index].source];
    const std::size_t column = columns[cells[index].destination];
    const MatchCost cost{0, *cells[index].latency_us};
    if (cost < costs[row][column]) {
      costs[row][column] = cost;
      cell_at[row * size + column] = index;
    }
  }

  const Assignment assignment(costs);
  std::vector<std::size_t> chosen;
  for (std::size_t column = 0; column < size; ++column) {
    const std::size_t row = assignment.row_of(column);
    if (costs[row][column].missing == 0) chosen.push_back(cell_at[row * size + column]);
  }
  std::sort(chosen.begin(), chosen.end());
  return chosen;
}

}  // namespace

std::vector<PartitionMatching> match_per_numa_pair(const std::vector<MatchCell>& cells) {
  std::vector<PartitionMatching> partitions;
  std::map<std::pair<int, int>, std::size_t> positions;
  for (std::size_t index = 0; index < cells.size(); ++index) {
    const MatchCell& cell = cells[index];
    const auto [position, is_new] =
        positions.emplace(std::pair{cell.source_numa_node, cell.destination_numa_node}, partitions.size());
    if (is_new) partitions.push_back({cell.source_numa_node, cell.destination_numa_node, {}});
    if (cell.latency_us && std::isfinite(*cell.latency_us)) partitions[position->second].cells.push_back(index);
  }
  for (PartitionMatching& partition : partitions) partition.cells = best_of(cells, partition.cells);
  return partitions;
}

}  // namespace rdma_probe::fabric
