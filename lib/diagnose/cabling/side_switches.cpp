// A fabric that has grown has switches at its side: one for the login hosts, an older cluster's, or one that is empty.
// Their cables come on top of the uplinks. Taken for spines, they would make every other leaf lack an uplink. This
// file speaks of leaves and spines, and holds as well for any tier and the next.

#include "cabling/side_switches.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "cabling/votes.hpp"

namespace rdma_probe::cabling {
namespace {

class Spines {
 public:
  Spines(const Tiers& tiers, int tier) : tiers_(tiers), tier_(tier), down_(tiers.tier.size()), fullest_(down_.size()) {
    for (SwitchIndex leaf = 0; leaf < down_.size(); ++leaf) {
      if (tiers.tier[leaf] != tier) continue;
      for (const auto& [at, count] : tiers.neighbours[leaf]) down_[at] += tiers.tier[at] == 0 ? count : 0;
    }
    for (SwitchIndex leaf = 0; leaf < down_.size(); ++leaf) {
      fullest_[leaf] = leaf;
      if (tiers.tier[leaf] != tier) continue;
      for (const auto& cables : tiers.neighbours[leaf]) fullest_[leaf] = fuller(fullest_[leaf], cables.first);
    }
    for (SwitchIndex at = 0; at < down_.size(); ++at) {
      if (down_[at] > 0 && is_unlike_a_spine(at)) suspects_.insert(at);
    }
  }

  std::vector<SwitchIndex> side_switches() const {
    std::vector<SwitchIndex> found(suspects_.begin(), suspects_.end());
    std::erase_if(found, [&](SwitchIndex at) { return completes_its_leaves(at); });
    return found;
  }

 private:
  SwitchIndex fuller(SwitchIndex one, SwitchIndex other) const { return down_[other] > down_[one] ? other : one; }

  CableCounts leaves_of(SwitchIndex at) const {
    CableCounts leaves = tiers_.neighbours[at];
    std::erase_if(leaves, [&](const auto& cables) { return tiers_.tier[cables.first] != tier_; });
    return leaves;
  }

  // The spine with the most cables among those that share a leaf with it.
  SwitchIndex model_for(SwitchIndex at) const {
    SwitchIndex model = at;
    for (const auto& cables : tiers_.neighbours[at]) model = fuller(model, fullest_[cables.first]);
    return model;
  }

  bool leads_further_up(SwitchIndex at) const {
    int onward = 0;
    for (const auto& [next, count] : tiers_.neighbours[at]) {
      if (tiers_.tier[next] == 0 && down_[next] == 0 && tiers_.host_links[next] == 0) onward += count;
    }
    return onward >= down_[at];
  }

  // A spine may have a few hosts, or fewer cables to each leaf than the others, or have lost its cables to some leaves.
  // So it takes several such signs, in a switch with at most half of a spine's cables. Uplinks are dealt out about
  // evenly, so a quarter of the others' cables to each leaf counts twice.
  bool is_unlike_a_spine(SwitchIndex at) const {
    const SwitchIndex model = model_for(at);
    const int hosts = tiers_.host_links[at];
    const bool is_small = 2 * down_[at] <= down_[model];
    const bool is_for_hosts = hosts > down_[at];
    if ((!is_small && !is_for_hosts) || leads_further_up(at)) return false;
    const CableCounts own = leaves_of(at);
    const CableCounts usual = leaves_of(model);
    std::size_t reached = 0;
    bool is_thinner = true;
    bool is_far_thinner = true;
    for (const auto& [leaf, count] : usual) {
      reached += own.count(leaf);
      is_thinner &= votes_for(own, leaf) < count;
      is_far_thinner &= 4 * votes_for(own, leaf) <= count;
    }
    const bool reaches_all = reached == usual.size();
    if (is_for_hosts) return is_small || !reaches_all;
    const auto signs = {hosts > 0, is_thinner, is_far_thinner, 2 * reached <= usual.size(),
                        own.size() == 1 && usual.size() > 2};
    return std::count(signs.begin(), signs.end(), true) >= (reaches_all ? 3 : 2);
  }

  int sure_uplinks(SwitchIndex leaf) const {
    int uplinks = 0;
    for (const auto& [at, count] : tiers_.neighbours[leaf]) {
      if (down_[at] > 0 && !suspects_.contains(at)) uplinks += count;
    }
    return uplinks;
  }

  // The last spine may take only the uplinks for which the others had no ports left.
  bool completes_its_leaves(SwitchIndex at) const {
    std::map<int, int> totals;
    for (const auto& cables : leaves_of(model_for(at))) ++totals[sure_uplinks(cables.first)];
    const int usual = commonest(totals);
    bool completes = false;
    for (const auto& [leaf, count] : leaves_of(at)) {
      const int sure = sure_uplinks(leaf);
      if (sure >= usual) return false;
      completes |= sure + count == usual;
    }
    return completes && tiers_.host_links[at] <= down_[at];
  }

  const Tiers& tiers_;
  int tier_;
  std::vector<int> down_;             // the cables to leaves, of each switch without a tier
  std::vector<SwitchIndex> fullest_;  // of each leaf's spines; any other switch has itself
  std::set<SwitchIndex> suspects_;
};

}  // namespace

std::vector<SwitchIndex> find_side_switches(const Tiers& tiers, int tier) {
  return Spines(tiers, tier).side_switches();
}

}  // namespace rdma_probe::cabling
