#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace rdma_probe::fabric {

// One NIC pair of two hosts.
struct MatchCell {
  std::string source;
  std::string destination;
  int source_numa_node = -1;  // -1 where unknown
  int destination_numa_node = -1;
  std::optional<double> latency_us;  // a pair without a finite one is never matched
};

struct PartitionMatching {
  int source_numa_node = -1;
  int destination_numa_node = -1;
  std::vector<std::size_t> cells;  // indexes into the input, ascending
};

inline constexpr std::size_t max_matched_nics = 512;

// Within each pair of NUMA nodes, the largest one-to-one matching, and of those the one with the least total latency.
// Partitions come in order of first appearance; one without a usable pair has no cells. Of a repeated pair the faster
// cell counts. Throws UsageError when one side of a partition has more than max_matched_nics.
std::vector<PartitionMatching> match_per_numa_pair(const std::vector<MatchCell>& cells);

}  // namespace rdma_probe::fabric
