#include "watch/reach.hpp"

#include <algorithm>

#include "judge/search.hpp"

namespace rdma_probe::watch {
namespace {

struct Silence {
  std::array<std::size_t, 2> ends;
  bool is_jobs;  // a stalled connection, which no firewall of ours explains
};

std::vector<Silence> sort_evidence(const JobNics& nics, const std::vector<ReachCheck>& checks,
                                   std::vector<Reach>& reach) {
  std::vector<Silence> silences;
  for (std::size_t nic = 0; nic < nics.size(); ++nic) {
    if (nics[nic].is_rdma() && nics[nic].receive_gbps >= idle_gbps) reach[nic].works = true;
    for (const TcpFlow& flow : nics.flows_of(nic)) {
      const auto peer = nics.owner_of(flow.peer_address);
      if (peer && flow.stalled) silences.push_back({{nic, *peer}, true});
      if (peer && !flow.timed_out && flow.packets >= flow.lost_packets + fewest_telling_events)
        reach[nic].works = reach[*peer].works = true;
    }
  }
  for (const ReachCheck& check : checks) {
    if (check.reached) reach[check.from].works = reach[check.to].works = true;
    if (!check.reached) silences.push_back({{check.from, check.to}, false});
  }
  return silences;
}

void name_the_dead(const std::vector<Silence>& silences, const Policy& policy, std::vector<Reach>& reach) {
  const auto part = [](std::size_t nic) { return judge::PartId{0, static_cast<std::uint32_t>(nic)}; };
  judge::Search search(policy, 1);
  for (std::uint32_t index = 0; index < silences.size(); ++index) {
    const auto& [ends, is_jobs] = silences[index];
    if (!is_jobs && !reach[ends[0]].works && !reach[ends[1]].works) continue;
    search.add_poor({.source = index, .surprise = judge::surprise_of(0)});
    for (const std::size_t end : ends) search.crosses(part(end), {});
  }
  for (std::size_t nic = 0; nic < reach.size(); ++nic) {
    if (reach[nic].works) search.add_good(part(nic), judge::beyond_luck_count);
  }
  for (const judge::Suspect& suspect : search.explain()) {
    if (suspect.sources.size() == 1 && !silences[suspect.sources.front()].is_jobs) continue;
    reach[suspect.part.index].unreachable = true;
    for (const judge::PartId other : suspect.alternatives) reach[other.index].unreachable |= suspect.margin <= 1;
  }
}

}  // namespace

std::vector<Reach> judge_reach(const JobNics& nics, const std::vector<ReachCheck>& checks, const Policy& policy) {
  std::vector<Reach> reach(nics.size());
  std::vector<Silence> silences = sort_evidence(nics, checks, reach);
  name_the_dead(silences, policy, reach);
  for (const auto& [ends, is_jobs] : silences) {
    reach[ends[0]].silent_peers.insert(ends[1]);
    reach[ends[1]].silent_peers.insert(ends[0]);
  }
  // What is left lies between two NICs.
  std::erase_if(silences, [&](const Silence& each) {
    return reach[each.ends[0]].unreachable || reach[each.ends[1]].unreachable;
  });
  for (const auto& [ends, is_jobs] : silences) {
    for (const std::size_t end : ends) (is_jobs ? reach[end].unreachable : reach[end].in_doubt) = true;
  }
  return reach;
}

}  // namespace rdma_probe::watch
