#include "plan/reach_log.hpp"

namespace rdma_probe::plan {

void ReachLog::check(const std::vector<Link>& links) {
  Round round;
  std::vector<Link> checked;
  std::unordered_set<std::uint64_t> seen(links.size());
  for (const Link& link : links) {
    // One node's matrix has each pair of NICs twice.
    if (run_.ledger.lost(link) || !seen.insert(link.key()).second) continue;
    checked.push_back(link);
    round.measurements.push_back(run_.workload.reach_check(link));
  }
  std::vector<Outcome> outcomes = run_.ledger.run(round);
  for (std::size_t i = 0; i < checked.size(); ++i) {
    const Link& link = checked[i];
    const bool failed = fabric_failed(outcomes[i]);
    if (failed || !outcomes[i].failure) run_.reachability.add(link, !failed);
    if (!outcomes[i].failure) continue;
    Miss& miss = misses_[link.key()];
    miss.outcome = std::move(outcomes[i]);
    if (!failed || ++miss.tries > 1) continue;
    missed_peers_[link.server].push_back(link.client);
    if (link.client != link.server) missed_peers_[link.client].push_back(link.server);
  }
}

const ReachLog::Miss* ReachLog::miss(const Link& link) const {
  const auto found = misses_.find(link.key());
  return found == misses_.end() ? nullptr : &found->second;
}

bool ReachLog::dead(const Link& link) const {
  const Miss* found = miss(link);
  return found != nullptr && found->tries > 1 && run_.reachability.failed(link);
}

}  // namespace rdma_probe::plan
