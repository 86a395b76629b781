#pragma once

#include <unordered_set>
#include <vector>

#include "plan/fabric.hpp"

namespace rdma_probe::plan {

// The links of one round of retests. No two share a node or a known uplink, unless they run one at a time.
class QuietRound {
 public:
  QuietRound(const Fabric& fabric, bool one_at_a_time)
      : fabric_(fabric),
        one_at_a_time_(one_at_a_time),
        busy_nodes_(fabric.nodes.size()),
        busy_uplinks_(fabric.switches.size()) {}

  bool one_at_a_time() const { return one_at_a_time_; }
  bool node_is_free(PortId port) const { return one_at_a_time_ || !busy_nodes_[fabric_.node_of(port)]; }

  // A link that is in already may come again, since measurements that share a NIC never overlap.
  bool admits(const Link& link) const {
    if (one_at_a_time_) return true;
    if (!node_is_free(link.server) || !node_is_free(link.client)) return links_.contains(link.key());
    const std::vector<SwitchId> uplinks = fabric_.uplinks_of(link);
    return std::none_of(uplinks.begin(), uplinks.end(), [&](SwitchId id) { return busy_uplinks_[id]; });
  }

  void claim(const Link& link) {
    links_.insert(link.key());
    for (const PortId port : {link.server, link.client}) busy_nodes_[fabric_.node_of(port)] = true;
    for (const SwitchId id : fabric_.uplinks_of(link)) busy_uplinks_[id] = true;
  }

 private:
  const Fabric& fabric_;
  bool one_at_a_time_;
  std::vector<bool> busy_nodes_;
  std::vector<bool> busy_uplinks_;
  std::unordered_set<std::uint64_t> links_;
};

}  // namespace rdma_probe::plan
