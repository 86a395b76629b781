#pragma once

#include <map>

#include "judge/cables.hpp"

namespace rdma_probe::judge {

// The parts that the flows of sweeps cross, for one symptom. A fault that follows the flow spoils some of the flows of
// one NIC, of one leaf, or of all leaves.
class PathParts {
 public:
  enum Kind : std::uint8_t { nic, uplinks, spine };

  PathParts(const Draft& draft, Symptom symptom, double queue_limit_us);
  std::vector<Suspect> explain();

  // Of a suspect's source.
  const std::vector<FlowRef>& poor_flows(std::uint32_t source) const { return poor_[source]; }
  const SweepResult& sweep_of(std::uint32_t source) const { return *poor_[source].front().sweep; }
  // Those whose uplinks are suspects, or would explain as much.
  const std::vector<bool>& suspect_leaves() const { return suspect_leaves_; }
  // As the earlier symptoms left them.
  const Routes& routes_before() const { return routes_before_; }
  std::vector<PortId> members_of(PartId id) const;
  std::uint32_t count_retests(PartId id, bool only_clearing = false) const;
  bool did_well_without(LeafId leaf, PartId other) const;
  bool is_loss_at_a_port(const Suspect& suspect) const;
  static bool is_congested(const Suspect& suspect) {
    return !suspect.proved && suspect.excused_retests > suspect.failed_retests;
  }

 private:
  template <class Visit>
  void visit_parts(const Link& link, const Visit& visit) const;
  template <class Visit>
  void visit_shown_parts(const Link& link, const Visit& visit) const;
  PortId end_outside(const Link& link, LeafId leaf) const {
    return leaves_.of(link.server) == leaf ? link.client : link.server;
  }
  bool meets(const Link& link, PartId part) const;
  bool is_clean(const SweepResult& sweep) const;
  bool tries_every_spine(const SweepResult& sweep, LeafId leaf) const;

  void pool_losses();
  double most_surprise(const Link& link);
  void accuse(const SweepResult& sweep, Search& search);
  std::vector<Suspect> search_once();
  bool set_congestion_aside(const std::vector<Suspect>& suspects);
  bool clear_by_retests(const std::vector<Suspect>& suspects);
  bool has_failed_alone(const Suspect& suspect) const;
  bool spares_some_peer(const Suspect& suspect) const;
  void doubt_with_few_peers(Suspect& suspect) const;

  const Draft& draft_;
  const Fabric& fabric_;
  const Leaves& leaves_;
  const std::vector<SweepResult>& sweeps_;
  const Routes routes_before_;
  Symptom symptom_;
  double queue_limit_us_;
  std::vector<std::vector<FlowRef>> poor_;                    // per sweep that has any
  std::map<const SweepResult*, int> queued_good_;             // flows that did well, but are poor for their queue
  std::map<LeafId, std::pair<double, int>> silence_chances_;  // their sum and count
  std::map<PortId, double> own_silence_chances_;
  std::set<PartId> cleared_;
  std::set<LeafId> congested_;
  std::vector<bool> suspect_leaves_;
};

}  // namespace rdma_probe::judge
