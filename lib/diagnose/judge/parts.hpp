#pragma once

#include <map>

#include "judge/grades.hpp"

namespace rdma_probe::judge {

// The parts that the flows of a series cross. Where the payload has a direction, a NIC, a node and a leaf are each two
// parts, which send and receive.
class SeriesParts {
 public:
  SeriesParts(const Draft& draft, const Grades& grades);

  std::vector<Suspect> explain();
  static Part part_of(PartId id);
  bool trained_low(PortId port) const;
  // Only two nodes have results, so whatever is said of one may be the other's.
  bool are_of_two_nodes() const { return node_count_ == 2; }
  // Of a NIC or a set of NICs.
  bool lies_within(HalfId half, PartId id) const;
  // Of uplinks: the switch, and the end of the flow that lies under it.
  std::pair<fabric::SwitchId, PortId> place_of_uplinks(PartId id, const Flow& flow) const;

 private:
  enum Kind : std::uint8_t {
    nic,
    node,
    leaf,
    whole_leaf,
    rail,
    all_rails,
    link,
    leaf_pair,
    uplinks,
    higher_uplinks,
    core
  };

  template <class Visit>
  void visit_parts_around(HalfId half, const Visit& visit) const;
  template <class Visit>
  void visit_parts_between(const Flow& flow, const Visit& visit) const;
  std::optional<PartTraits> traits_around(PartId id, PortId port, const Flow& flow) const;
  bool counts_against_link(const Flow& flow) const;
  bool accuses_by_itself(const Flow& load) const;
  void accuse(const Flow& flow, Search& search);
  void clear_nics(Search& search) const;
  void clear_link(const Flow& flow, Search& search) const;

  const Draft& draft_;
  const Fabric& fabric_;
  const Leaves& leaves_;
  const Grades& grades_;
  const double corroborated_rarity_;  // of a part whose inventory says that it is slow
  // How many NICs with a result each has.
  std::vector<std::uint32_t> on_leaf_;
  std::vector<std::uint32_t> on_switch_;
  std::vector<std::uint32_t> on_rail_;
  std::size_t node_count_ = 0;
  std::size_t needed_rails_ = 0;
  std::optional<std::uint32_t> on_needed_rails_ = 0;  // unless one of them has none
  std::map<std::uint64_t, std::uint32_t> leaf_pairs_;
  std::vector<bool> accused_links_;  // per direction
};

}  // namespace rdma_probe::judge
