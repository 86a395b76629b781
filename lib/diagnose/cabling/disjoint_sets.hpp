#pragma once

#include <cstdint>
#include <numeric>
#include <vector>

namespace rdma_probe::cabling {

class DisjointSets {
 public:
  explicit DisjointSets(std::size_t size) : parents_(size) { std::iota(parents_.begin(), parents_.end(), 0); }

  // The one member that stands for the set.
  std::uint32_t find(std::uint32_t member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }
  void unite(std::uint32_t one, std::uint32_t other) {
    const std::uint32_t root = find(other);
    parents_[find(one)] = root;
  }

 private:
  std::vector<std::uint32_t> parents_;
};

}  // namespace rdma_probe::cabling
