#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/inventory.hpp"

namespace rdma_probe::fabric {

using SwitchId = std::uint32_t;

// Slurm's switches above the nodes. Without a topology every node hangs from one nameless switch.
class SwitchTree {
 public:
  explicit SwitchTree(const std::vector<Inventory>& nodes);

  std::size_t size() const { return switches_.size(); }
  const std::string& name(SwitchId id) const { return switches_[id].name; }
  // Absent where that is not a switch that Slurm named.
  std::optional<SwitchId> parent(SwitchId id) const;
  SwitchId leaf_of(std::uint32_t node) const { return leaves_[node]; }
  // The switches whose uplinks carry traffic between two nodes.
  std::vector<SwitchId> uplinks_between(std::uint32_t node, std::uint32_t other) const;

  // The nodes in an order in which each has one neighbour on its own leaf and one as far away as can be.
  std::vector<std::uint32_t> crossing_order(const std::vector<std::uint32_t>& nodes) const;

 private:
  struct Switch {
    std::string name;
    SwitchId parent = 0;
    std::uint32_t depth = 0;
    std::uint32_t place = 0;  // among its parent's children
    std::uint32_t children = 0;
  };

  std::vector<Switch> switches_;
  std::vector<SwitchId> leaves_;
};

}  // namespace rdma_probe::fabric
