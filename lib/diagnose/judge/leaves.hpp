#pragma once

#include <set>
#include <vector>

#include "fabric/fabric.hpp"

namespace rdma_probe::judge {

using fabric::Fabric;
using fabric::Link;

// The NICs of one rail under one switch, by one of them.
using LeafId = PortId;

// Which NICs share a leaf: by the map or Slurm, or else on a routed rail by their subnet and by what the reach checks
// have found. A rail of which nothing is known counts as one leaf.
class Leaves {
 public:
  explicit Leaves(const Fabric& fabric);
  void join(const Link& link);

  LeafId of(PortId port) const { return leaves_[port]; }
  const std::vector<PortId>& ports(LeafId leaf) const { return ports_[leaf]; }
  std::vector<LeafId> of_rail(const fabric::Rail& rail) const;
  bool is_named(PortId port) const { return fabric_.leaf_of(port) != 0; }
  bool is_routed(PortId port) const { return routed_[fabric_.ports[port].rail]; }
  bool are_unknown(PortId port) const { return !is_named(port) && !is_routed(port); }
  bool crosses(const Link& link) const { return of(link.server) != of(link.client) && fabric_.on_one_rail(link); }
  // Whether other links of the run may have used the same uplinks.
  bool is_crowded(const Link& link) const {
    return crosses(link) && ports(of(link.server)).size() + ports(of(link.client)).size() > 2;
  }

 private:
  const Fabric& fabric_;
  std::vector<LeafId> leaves_;
  std::vector<std::vector<PortId>> ports_;
  std::vector<bool> routed_;  // per rail
};

// What is thought of the way between two NICs, the best first.
enum class Route : std::uint8_t {
  clear,
  congested,  // by other traffic
  doubtful,   // some flows did badly, which retests have neither proved nor cleared
  suspect,    // the same, and the retests go on
  bad,
};

class Routes {
 public:
  Routes() = default;
  Routes(const Fabric& fabric, const Leaves& leaves);

  Route of(const Link& link) const;
  // Without what is thought of the flows of its two NICs.
  Route between(const Link& link) const;
  // Whether what is bad there spoils every flow.
  bool is_cut(const Link& link) const;
  Route of_nic(PortId port) const { return nics_[port]; }
  // Of the NIC's ways to other leaves.
  Route from_leaf(PortId port) const {
    return std::max(uplinks_[leaves_->of(port)], spines_[fabric_->ports[port].rail]);
  }

  void mark_nic(PortId port, Route route) { nics_[port] = std::max(nics_[port], route); }
  void mark_uplinks(LeafId leaf, Route route) { uplinks_[leaf] = std::max(uplinks_[leaf], route); }
  void mark_spines(std::uint32_t rail, Route route) { spines_[rail] = std::max(spines_[rail], route); }
  void cut_uplinks(LeafId leaf) { cut_uplinks_.insert(leaf); }
  void cut_link(const Link& link) { bad_links_.insert(link.key()); }
  void cut_leaf_pair(const Link& link) { leaves_apart_.insert(leaves_of(link).key()); }

 private:
  Link leaves_of(const Link& link) const { return {leaves_->of(link.server), leaves_->of(link.client)}; }

  const Fabric* fabric_ = nullptr;
  const Leaves* leaves_ = nullptr;
  std::vector<Route> nics_;
  std::vector<Route> uplinks_;
  std::vector<Route> spines_;
  std::set<LeafId> cut_uplinks_;
  std::set<std::uint64_t> bad_links_;
  std::set<std::uint64_t> leaves_apart_;
};

}  // namespace rdma_probe::judge
