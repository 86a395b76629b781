#pragma once

#include <algorithm>
#include <unordered_set>
#include <vector>

#include "plan/faults.hpp"
#include "plan/ledger.hpp"
#include "plan/workload.hpp"

namespace rdma_probe::plan {

// Which pairs of NICs have been seen to talk, and which to fail.
class Reachability {
 public:
  explicit Reachability(std::size_t port_count) : reached_(port_count) {}

  void add(const Link& link, bool works) {
    if (!works) {
      failed_.insert(link.key());
    } else if (!reached(link)) {
      failed_.erase(link.key());
      reached_[link.server].push_back(link.client);
      if (link.client != link.server) reached_[link.client].push_back(link.server);
    }
  }

  const std::vector<PortId>& peers_of(PortId port) const { return reached_[port]; }
  bool works(PortId port) const { return !reached_[port].empty(); }
  bool reached(const Link& link) const {
    const std::vector<PortId>& peers = reached_[link.server];
    return std::find(peers.begin(), peers.end(), link.client) != peers.end();
  }
  bool failed(const Link& link) const { return failed_.contains(link.key()); }

 private:
  std::vector<std::vector<PortId>> reached_;
  std::unordered_set<std::uint64_t> failed_;
};

// What the stages of one run share.
struct RunState {
  RunState(const Fabric& planned, const RunRound& run_round, Remarks& gathered)
      : fabric(planned),
        remarks(gathered),
        workload(planned, gathered),
        ledger(planned, run_round, gathered),
        faults(planned.ports.size()),
        reachability(planned.ports.size()),
        unused_rails(planned.rails.size()),
        broken_groups(planned.group_count) {}

  bool takes_part(PortId id) const {
    const Port& port = fabric.ports[id];
    return faults.condemned(id) || (port.live() && !unused_rails[port.rail]);
  }

  const Fabric& fabric;
  Remarks& remarks;
  Workload workload;
  Ledger ledger;
  Faults faults;
  Reachability reachability;
  std::vector<bool> unused_rails;   // isolated on every node
  std::vector<bool> broken_groups;  // found to break down on every link, which one finding says for all tests
};

}  // namespace rdma_probe::plan
