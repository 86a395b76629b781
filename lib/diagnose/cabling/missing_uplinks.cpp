// A switch is compared with its peers: those of its tier and model that go up to the same group of switches. Cables
// fail a few at a time and at random, so a shortfall that is large and has a reason, or is perfectly even, is design.

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "cabling/checks.hpp"
#include "cabling/disjoint_sets.hpp"
#include "cabling/votes.hpp"

namespace rdma_probe::cabling {
namespace {

// So many switches do not lose a third of their uplinks alike.
constexpr int switches_of_one_design = 3;

struct Uplinks {
  SwitchIndex at = 0;
  CableCounts cables;
  int total = 0;
  int thickest = 0;  // the most cables to one switch
  std::map<int, int> lanes;
  std::int64_t load_mbps = 0;  // of what is below it; 1 for a link of unknown rate
  std::set<std::string> families;

  bool is_even() const { return total == thickest * std::ssize(cables); }
};

using UplinkPeers = std::vector<const Uplinks*>;

std::vector<Uplinks> count_uplinks(const Survey& survey) {
  const std::vector<int>& tier = survey.tiers.tier;
  std::vector<Uplinks> all(tier.size());
  for (const SwitchLink& link : survey.wiring.switch_links) {
    const auto [low, high] =
        std::minmax(link.one.at, link.other.at, [&](SwitchIndex a, SwitchIndex b) { return tier[a] < tier[b]; });
    if (tier[low] == 0 || tier[high] != tier[low] + 1) continue;
    Uplinks& up = all[low];
    up.at = low;
    ++up.total;
    up.thickest = std::max(up.thickest, ++up.cables[high]);
    ++up.lanes[link.rate.lanes];
    all[high].load_mbps += std::max(link.rate.mbps(), 1);
  }
  for (const HostLink& link : survey.wiring.host_links) all[link.leaf].load_mbps += std::max(link.rate.mbps(), 1);
  for (const Host& host : survey.hosts) {
    for (const SwitchIndex leaf : host.leaves) all[leaf].families.insert(host.family);
  }
  return all;
}

// The most uplinks that a quarter of the peers have. One alone sets the mark if it is cabled evenly, or has one peer.
int usual_total(const UplinkPeers& peers, const std::map<int, int>& totals) {
  int usual = 0;
  for (const Uplinks* up : peers) {
    const std::size_t alike = totals.at(up->total);
    const bool is_credible = alike > 1 || peers.size() == 2 || up->is_even();
    if (is_credible && 4 * alike >= peers.size()) usual = std::max(usual, up->total);
  }
  return usual > 0 ? usual : commonest(totals);
}

// What the fully cabled switches among some peers have.
class UplinkPattern {
 public:
  explicit UplinkPattern(const UplinkPeers& peers) {
    for (const Uplinks* up : peers) ++totals_[up->total];
    total_ = usual_total(peers, totals_);
    std::map<CableCounts, int> spreads;
    for (const Uplinks* up : peers) {
      if (up->total != total_) continue;
      ++spreads[up->cables];
      load_mbps_ = std::max(load_mbps_, up->load_mbps);
      families_.insert(up->families.begin(), up->families.end());
    }
    cables_ = commonest(spreads);
    is_agreed_ = 2 * spreads.at(cables_) > totals_.at(total_);
  }

  int total() const { return total_; }

  bool is_another_design(const Uplinks& up) const {
    const auto is_thinner = [&](const auto& usual) { return up.thickest < usual.second; };
    const bool reaches_most = up.cables.size() > 1 && 2 * up.cables.size() > cables_.size();
    if (reaches_most && std::all_of(cables_.begin(), cables_.end(), is_thinner)) return true;
    if (3 * up.total > 2 * total_) return false;
    const bool has_less_to_carry = up.load_mbps * total_ <= load_mbps_ * up.total;
    const auto is_usual = [&](const std::string& family) { return families_.contains(family); };
    const bool serves_other_hosts =
        !up.families.empty() && !families_.empty() && std::none_of(up.families.begin(), up.families.end(), is_usual);
    if (serves_other_hosts) return true;
    return total_ - up.total > 1 && (has_less_to_carry || totals_.at(up.total) >= switches_of_one_design);
  }

  std::vector<SwitchIndex> lacking(const Uplinks& up) const {
    std::vector<SwitchIndex> toward;
    int missing = 0;
    for (const auto& [above, usual] : cables_) {
      const int absent = usual - votes_for(up.cables, above);
      if (absent <= 0) continue;
      toward.push_back(above);
      missing += absent;
    }
    if (!is_agreed_ || missing != total_ - up.total) toward.clear();
    return toward;
  }

 private:
  std::map<int, int> totals_;
  int total_ = 0;
  CableCounts cables_;
  bool is_agreed_ = false;
  std::int64_t load_mbps_ = 0;
  std::set<std::string> families_;
};

// Gives the switches of another design, which are each other's peers.
UplinkPeers judge_uplinks(const UplinkPeers& peers, Audit& audit) {
  const UplinkPattern pattern(peers);
  UplinkPeers others;
  for (const Uplinks* up : peers) {
    if (up->total >= pattern.total()) continue;
    if (pattern.is_another_design(*up)) {
      others.push_back(up);
    } else {
      audit.missing_uplinks.push_back({up->at, up->total, pattern.total(), pattern.lacking(*up)});
    }
  }
  return others;
}

}  // namespace

void find_missing_uplinks(const Survey& survey, Audit& audit) {
  const std::vector<Uplinks> all = count_uplinks(survey);
  DisjointSets groups_above(all.size());
  for (const Uplinks& up : all) {
    for (const auto& cables : up.cables) groups_above.unite(cables.first, up.cables.begin()->first);
  }
  // Split uplinks are twice as many for the same bandwidth.
  std::map<std::tuple<std::uint32_t, std::uint32_t, int>, UplinkPeers> peer_groups;
  for (const Uplinks& up : all) {
    if (up.total == 0) continue;
    const std::uint32_t group = groups_above.find(up.cables.begin()->first);
    peer_groups[{group, survey.wiring.switches[up.at].model, commonest(up.lanes)}].push_back(&up);
  }
  for (const auto& group : peer_groups) {
    UplinkPeers others = judge_uplinks(group.second, audit);
    for (const Uplinks* up : others) audit.switches_with_fewer_uplinks.push_back(up->at);
    while (!others.empty()) others = judge_uplinks(others, audit);
  }
}

}  // namespace rdma_probe::cabling
