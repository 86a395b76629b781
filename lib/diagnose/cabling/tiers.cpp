// A leaf is a switch with hosts, but for two exceptions: management and storage hosts may hang from a higher switch,
// and a leaf may have no hosts yet. The tiers rise from the leaves for as long as they join something. Whatever lies
// beyond the top, such as a pod that has no hosts yet, is on the way down again.

#include "cabling/tiers.hpp"

#include <algorithm>
#include <set>

#include "cabling/disjoint_sets.hpp"
#include "cabling/side_switches.hpp"

namespace rdma_probe::cabling {
namespace {

// A long chain of switches is no tree.
constexpr int max_tier = 8;
// The tier of a switch that hangs from others, until the way down gives it one.
constexpr int at_the_side = -1;

// Most of its ports go to switches, and most of those have more hosts than it has.
bool is_above_leaves(const Tiers& tiers, SwitchIndex at) {
  int cables = 0;
  std::size_t fuller = 0;
  for (const auto& [neighbour, count] : tiers.neighbours[at]) {
    cables += count;
    if (tiers.host_links[neighbour] > tiers.host_links[at]) ++fuller;
  }
  return cables > tiers.host_links[at] && fuller >= 2 && 2 * fuller > tiers.neighbours[at].size();
}

// Leaves are not cabled to each other, unless a small one hangs from another by its only cables.
bool is_beside_a_leaf(const Tiers& tiers, SwitchIndex at) {
  const CableCounts& neighbours = tiers.neighbours[at];
  const auto is_leaf = [&](const auto& cables) { return tiers.tier[cables.first] == 1; };
  return neighbours.size() > 1 && std::any_of(neighbours.begin(), neighbours.end(), is_leaf);
}

// How many host links the switch of the median host link has.
int usual_host_links(std::vector<int> counts) {
  std::sort(counts.begin(), counts.end());
  int left = std::accumulate(counts.begin(), counts.end(), 0) / 2;
  for (const int count : counts) {
    left -= count;
    if (left < 0) return count;
  }
  return 0;
}

// The groups of spines that the leaves known so far share.
class Pods {
 public:
  explicit Pods(const Tiers& tiers) : tiers_(tiers), sets_(tiers.tier.size()), sizes_(tiers.tier.size()) {
    std::set<SwitchIndex> spines;
    for (SwitchIndex leaf = 0; leaf < tiers.tier.size(); ++leaf) {
      if (tiers.tier[leaf] != 1) continue;
      for (const auto& cables : tiers.neighbours[leaf]) {
        if (tiers.tier[cables.first] != 0) continue;
        sets_.unite(cables.first, leaf);
        spines.insert(cables.first);
      }
    }
    for (const SwitchIndex spine : spines) ++sizes_[sets_.find(spine)];
  }

  bool joins_several(SwitchIndex at) { return reached(at).size() > 1; }
  bool is_cabled_like_a_leaf(SwitchIndex at) {
    const auto pods = reached(at);
    if (pods.size() != 1) return false;
    const auto [pod, spines] = *pods.begin();
    return pod != sets_.find(at) && 2 * spines > std::max(sizes_[pod], tiers_.neighbours[at].size());
  }

 private:
  // How many spines of each pod are the switch's neighbours.
  std::map<std::uint32_t, std::size_t> reached(SwitchIndex at) {
    std::map<std::uint32_t, std::size_t> pods;
    for (const auto& cables : tiers_.neighbours[at]) {
      const std::uint32_t pod = sets_.find(cables.first);
      if (sizes_[pod] > 0 && tiers_.tier[cables.first] != 1) ++pods[pod];
    }
    return pods;
  }

  const Tiers& tiers_;
  DisjointSets sets_;
  std::vector<std::size_t> sizes_;
};

void mark_leaves(Tiers& tiers) {
  const int usual = usual_host_links(tiers.host_links);
  std::vector<SwitchIndex> sparse;
  for (SwitchIndex at = 0; at < tiers.tier.size(); ++at) {
    if (tiers.host_links[at] == 0 || is_above_leaves(tiers, at)) continue;
    if (2 * tiers.host_links[at] > usual) {
      tiers.tier[at] = 1;
    } else {
      sparse.push_back(at);
    }
  }
  Pods of_full_leaves(tiers);
  std::erase_if(sparse,
                [&](SwitchIndex at) { return is_beside_a_leaf(tiers, at) || of_full_leaves.joins_several(at); });
  for (const SwitchIndex at : sparse) tiers.tier[at] = 1;
  // One that hangs from two pods does not make them one.
  for (const SwitchIndex at : find_side_switches(tiers, 1)) tiers.tier[at] = at_the_side;
  // The rest are empty, or have a fuller switch hanging from them.
  Pods pods(tiers);
  std::vector<SwitchIndex> rest;
  for (SwitchIndex at = 0; at < tiers.tier.size(); ++at) {
    if (tiers.tier[at] != 1 && pods.is_cabled_like_a_leaf(at)) rest.push_back(at);
  }
  for (const SwitchIndex at : rest) tiers.tier[at] = 1;
}

// Gives the switches their distance from the leaves, and leaves out those at the side.
void climb(Tiers& tiers) {
  for (int tier = 1; tier < max_tier; ++tier) {
    for (const SwitchIndex at : find_side_switches(tiers, tier)) tiers.tier[at] = at_the_side;
    for (SwitchIndex at = 0; at < tiers.tier.size(); ++at) {
      if (tiers.tier[at] != tier) continue;
      for (const auto& cables : tiers.neighbours[at]) {
        if (tiers.tier[cables.first] == 0) tiers.tier[cables.first] = tier + 1;
      }
    }
  }
  std::replace(tiers.tier.begin(), tiers.tier.end(), at_the_side, 0);
}

// The highest tier that joins what the lower ones do not. The way down from it is no longer than the way up.
int top_tier(const Tiers& tiers) {
  const auto members = tiers.members();
  const int farthest = static_cast<int>(members.size()) - 1;
  int top = farthest / 2 + 1;
  DisjointSets joined(tiers.tier.size());
  for (int tier = 1; tier <= farthest; ++tier) {
    for (const SwitchIndex at : members[tier]) {
      std::set<std::uint32_t> parts;
      for (const auto& cables : tiers.below(at)) parts.insert(joined.find(cables.first));
      if (parts.size() > 1) top = std::max(top, tier);
    }
    for (const SwitchIndex at : members[tier]) {
      for (const auto& cables : tiers.below(at)) joined.unite(at, cables.first);
    }
  }
  if (farthest != top + 1) return top;
  // The cores over a single pod join nothing, and nor do a director's inner chips, but most switches go up to them.
  std::set<SwitchIndex> going_up;
  for (const SwitchIndex at : members[farthest]) {
    for (const auto& cables : tiers.below(at)) going_up.insert(cables.first);
  }
  return 2 * going_up.size() > members[top].size() ? farthest : top;
}

// Puts each switch that is left one tier under its highest neighbour.
void descend(Tiers& tiers, int top) {
  std::replace_if(
      tiers.tier.begin(), tiers.tier.end(), [&](int tier) { return tier > top; }, 0);
  auto members = tiers.members();
  for (int tier = static_cast<int>(members.size()) - 1; tier >= 1; --tier) {
    const int lower = std::max(tier - 1, 1);
    while (!members[tier].empty()) {
      const SwitchIndex at = members[tier].back();
      members[tier].pop_back();
      for (const auto& cables : tiers.neighbours[at]) {
        if (tiers.tier[cables.first] != 0) continue;
        tiers.tier[cables.first] = lower;
        members[lower].push_back(cables.first);
      }
    }
  }
}

void find_hanging(Tiers& tiers) {
  std::vector<bool> is_placed(tiers.tier.size());
  std::vector<std::pair<SwitchIndex, SwitchIndex>> placed;
  const auto is_a_spine = [&](const auto& cables) { return tiers.tier[cables.first] > 1; };
  for (SwitchIndex at = 0; at < tiers.tier.size(); ++at) {
    const CableCounts& neighbours = tiers.neighbours[at];
    is_placed[at] = tiers.tier[at] != 1 || std::any_of(neighbours.begin(), neighbours.end(), is_a_spine);
    if (tiers.tier[at] == 1 && is_placed[at]) placed.emplace_back(at, at);
  }
  for (std::size_t next = 0; next < placed.size(); ++next) {
    const auto [at, leaf] = placed[next];
    for (const auto& cables : tiers.neighbours[at]) {
      if (is_placed[cables.first]) continue;
      is_placed[cables.first] = true;
      placed.emplace_back(cables.first, leaf);
      tiers.hanging.insert(placed.back());
    }
  }
}

}  // namespace

CableCounts Tiers::below(SwitchIndex at) const {
  CableCounts found;
  for (const auto& cables : neighbours[at]) {
    if (tier[at] > 1 && tier[cables.first] == tier[at] - 1) found.insert(found.end(), cables);
  }
  return found;
}

std::vector<std::vector<SwitchIndex>> Tiers::members() const {
  std::vector<std::vector<SwitchIndex>> lists(*std::max_element(tier.begin(), tier.end()) + 1);
  for (SwitchIndex at = 0; at < tier.size(); ++at) lists[tier[at]].push_back(at);
  return lists;
}

Tiers find_tiers(const Wiring& wiring) {
  const std::size_t count = wiring.switches.size();
  Tiers tiers{std::vector<int>(count), std::vector<int>(count), std::vector<CableCounts>(count)};
  for (const HostLink& link : wiring.host_links) ++tiers.host_links[link.leaf];
  for (const SwitchLink& link : wiring.switch_links) {
    ++tiers.neighbours[link.one.at][link.other.at];
    ++tiers.neighbours[link.other.at][link.one.at];
  }
  mark_leaves(tiers);
  climb(tiers);
  descend(tiers, top_tier(tiers));
  find_hanging(tiers);
  return tiers;
}

}  // namespace rdma_probe::cabling
