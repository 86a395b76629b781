#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/inventory.hpp"
#include "model/measurement.hpp"

namespace rdma_probe::fabric {

using SwitchId = std::uint32_t;

// The switches above the NICs, from the fabric map or else from Slurm. Without either, all hang from a nameless one.
class SwitchTree {
 public:
  explicit SwitchTree(const std::vector<Inventory>& nodes);

  std::size_t size() const { return switches_.size(); }
  const std::string& name(SwitchId id) const { return switches_[id].name; }
  // Absent where that is not a switch with a name.
  std::optional<SwitchId> parent(SwitchId id) const;
  SwitchId leaf_of(NicRef nic) const { return leaves_[first_nics_[nic.node] + nic.nic]; }
  // The switches whose uplinks carry traffic between two NICs.
  std::vector<SwitchId> uplinks_between(NicRef nic, NicRef other) const;

  // The NICs in an order in which each has one neighbour on its own leaf and one as far away as can be.
  std::vector<NicRef> crossing_order(const std::vector<NicRef>& nics) const;

 private:
  struct Switch {
    std::string name;
    SwitchId parent = 0;
    std::uint32_t depth = 0;
    std::uint32_t place = 0;  // among its parent's children
    std::uint32_t children = 0;
  };

  std::vector<Switch> switches_;
  std::vector<SwitchId> leaves_;           // per NIC, node by node
  std::vector<std::uint32_t> first_nics_;  // per node, into `leaves_`
};

}  // namespace rdma_probe::fabric
