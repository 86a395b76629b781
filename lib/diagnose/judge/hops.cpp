#include "judge/hops.hpp"

#include <map>
#include <set>

namespace rdma_probe::judge {
namespace {

using Addresses = std::set<std::string>;
using Votes = std::map<std::string, std::size_t>;

Addresses routers_of(const FlowResult& flow) {
  Addresses routers;
  for (const auto* hops : {&flow.hops, &flow.hops_back}) {
    if (*hops) routers.insert((*hops)->begin(), (*hops)->end());
  }
  routers.erase("");
  return routers;
}

Votes::const_iterator winner(const Votes& votes) {
  return std::max_element(votes.begin(), votes.end(), [](auto& a, auto& b) { return a.second < b.second; });
}

}  // namespace

// A router answers from the port that the packet came in by, so a cable has one address for each direction.
std::vector<std::string> shared_hops(const std::vector<const FlowResult*>& bad,
                                     const std::vector<const FlowResult*>& good) {
  Addresses cleared;
  for (const FlowResult* flow : good) cleared.merge(routers_of(*flow));
  std::vector<Addresses> open;
  for (const FlowResult* flow : bad) {
    std::erase_if(open.emplace_back(routers_of(*flow)),
                  [&](const std::string& router) { return cleared.contains(router); });
  }
  std::vector<std::string> hops;
  for (;;) {
    Votes votes;
    for (const Addresses& routers : open) {
      for (const std::string& router : routers) ++votes[router];
    }
    // What only one of several flows passed may as well be any other part of its way.
    if (votes.empty() || (winner(votes)->second == 1 && !hops.empty())) return hops;
    const std::size_t most = winner(votes)->second;
    for (const auto& vote : votes) {
      if (vote.second != most) continue;
      hops.push_back(vote.first);
      std::erase_if(open, [&](const Addresses& routers) { return routers.contains(vote.first); });
    }
  }
}

// An answer takes a path of its own, and may be lost on the way. So the longer of a flow's two traces counts only if no
// other gets past its last router. The traces of each length vote.
std::vector<std::string> last_hops(const std::vector<const FlowResult*>& dead,
                                   const std::vector<const FlowResult*>& good) {
  Addresses passed;
  for (const FlowResult* flow : good) passed.merge(routers_of(*flow));
  std::map<std::size_t, Votes> by_length;
  for (const FlowResult* flow : dead) {
    std::map<std::size_t, std::string> last_by_length;
    for (const auto* hops : {&flow->hops, &flow->hops_back}) {
      std::vector<std::string> answered = hops->value_or(std::vector<std::string>());
      if (answered.empty() || !answered.back().empty()) continue;
      while (!answered.empty() && answered.back().empty()) answered.pop_back();
      if (!answered.empty()) last_by_length[answered.size()] = answered.back();
    }
    for (const auto& [length, router] : last_by_length) {
      if (length == last_by_length.begin()->first || !passed.contains(router)) ++by_length[length][router];
    }
  }
  std::vector<std::string> hops;
  hops.reserve(by_length.size());
  for (const auto& entry : by_length) hops.push_back(winner(entry.second)->first);
  return hops;
}

}  // namespace rdma_probe::judge
