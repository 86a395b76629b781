// A map shows what is there, so a host with fewer NICs than others is either damaged or of another kind. It is taken
// for damaged only when it is like the fuller hosts in every other way, and no unnamed adapter of its model
// is on the leaf where its NIC belongs.

#include <algorithm>
#include <bit>
#include <map>
#include <set>

#include "cabling/checks.hpp"
#include "cabling/votes.hpp"

namespace rdma_probe::cabling {
namespace {

// Where the count alone cannot tell damage from design, at most one host in so many is taken for damaged.
constexpr int hosts_per_damaged_host = 10;

// The hosts with one model of adapter and one number of them.
struct HostKind {
  int nics = 0;
  int hosts = 0;
  std::map<std::string, int> families;
  std::map<std::pair<std::string, int>, int> families_at_mbps;
  std::map<std::vector<std::string>, int> labels;
  std::vector<std::string> usual_labels;
  std::map<SwitchIndex, std::vector<const Host*>> hosts_on;  // each leaf
};

bool has_label(const Host& host, const std::string& label) {
  return std::find(host.labels.begin(), host.labels.end(), label) != host.labels.end();
}

// The devices that `host` lacks, if all that it has are among `labels`.
std::vector<std::string> absent_labels(const Host& host, std::vector<std::string> labels) {
  const std::size_t count = labels.size();
  std::erase_if(labels, [&](const std::string& label) { return has_label(host, label); });
  if (labels.size() + host.labels.size() != count) labels.clear();
  return labels;
}

// The leaves of `example` that `host` has no cable to, if it has none elsewhere.
std::vector<SwitchIndex> absent_leaves(const Host& host, const Host& example) {
  std::multiset<SwitchIndex> left(example.leaves.begin(), example.leaves.end());
  for (const SwitchIndex leaf : host.leaves) {
    const auto found = left.find(leaf);
    if (found == left.end()) return {};
    left.erase(found);
  }
  return {left.begin(), left.end()};
}

class NicCensus {
 public:
  explicit NicCensus(const Survey& survey) : survey_(survey) {
    for (const Host& host : survey.hosts) {
      HostKind& kind = kinds_[host.model][host.links.size()];
      kind.nics = static_cast<int>(host.links.size());
      ++kind.hosts;
      ++kind.families[host.family];
      ++kind.families_at_mbps[{host.family, host.fastest_mbps}];
      ++kind.labels[host.labels];
      for (const SwitchIndex leaf : host.leaves) kind.hosts_on[leaf].push_back(&host);
    }
    for (auto& of_model : kinds_) {
      for (auto& [nics, kind] : of_model.second) kind.usual_labels = commonest(kind.labels);
    }
    for (const HostLink& link : survey.wiring.host_links) {
      if (link.node.empty()) unnamed_ports_[{link.leaf, link.model}].insert(link.switch_port);
    }
  }

  void judge(const Host& host, Audit& audit) const {
    const auto& kinds = kinds_.at(host.model);
    for (const Layout* usual : survey_.layouts.usual_beside(host)) {
      const Host& example = *usual->example;
      const std::vector<SwitchIndex> leaves = absent_leaves(host, example);
      if (leaves.empty() || example.model != host.model) continue;
      if (!is_damaged(host, kinds.at(example.links.size()))) continue;
      const auto may_be_there = [&](SwitchIndex leaf) { return may_be_unnamed_on(leaf, host, *usual); };
      return add(host, example.labels, {.leaves = leaves}, std::any_of(leaves.begin(), leaves.end(), may_be_there),
                 audit);
    }
    bool has_fuller_namesakes = false;
    for (auto fuller = kinds.upper_bound(host.links.size()); fuller != kinds.end(); ++fuller) {
      const HostKind& kind = fuller->second;
      if (is_damaged(host, kind)) {
        const bool no_leaf = lacks_a_leaf(host, kind);
        return add(host, kind.usual_labels, {.leaf_is_absent = no_leaf},
                   no_leaf ? may_have_an_unnamed_leaf(host, kind) : may_be_unnamed_nearby(host, kind), audit);
      }
      has_fuller_namesakes |= votes_for(kind.families, host.family) > votes_for(kind_of(host).families, host.family);
    }
    if (has_fuller_namesakes) audit.hosts_with_fewer_nics.push_back(host.name);
  }

 private:
  const HostKind& kind_of(const Host& host) const { return kinds_.at(host.model).at(host.links.size()); }

  // One NIC on each of its leaves, which serve no fuller host: what is left of a group when one rail's leaf is gone.
  bool lacks_a_leaf(const Host& host, const HostKind& fuller) const {
    const std::set<SwitchIndex> leaves(host.leaves.begin(), host.leaves.end());
    return std::ssize(leaves) + 1 == fuller.nics && leaves.size() == host.leaves.size() &&
           survey_.layouts.of(host).hosts > 1 &&
           std::none_of(leaves.begin(), leaves.end(), [&](SwitchIndex leaf) { return fuller.hosts_on.contains(leaf); });
  }

  bool is_damaged(const Host& host, const HostKind& fuller) const {
    const int nics = static_cast<int>(host.links.size());
    const int twins = kind_of(host).labels.at(host.labels);
    if (fuller.hosts < 2 || 2 * nics < fuller.nics) return false;
    // Machines are built with 1, 2, 4 or 8 NICs, so such a number needs the most evidence.
    if (std::has_single_bit(host.links.size())) {
      const std::pair name(host.family, host.fastest_mbps);
      const int namesakes = votes_for(fuller.families_at_mbps, name);
      const int short_namesakes = std::min(twins, kind_of(host).families_at_mbps.at(name));
      return !host.family.empty() && namesakes >= 2 &&
             short_namesakes <= std::max(1, namesakes / hosts_per_damaged_host);
    }
    if (!fuller.families.contains(host.family) && !lacks_a_leaf(host, fuller)) return false;
    return nics + 1 == fuller.nics ? fuller.hosts >= twins : outnumber(fuller.hosts, twins);
  }

  // Of adapters like the one that `example` has on that leaf.
  const std::set<int>& unnamed_ports(SwitchIndex leaf, const Host& example) const {
    const auto place = std::find(example.leaves.begin(), example.leaves.end(), leaf) - example.leaves.begin();
    const auto found = unnamed_ports_.find({leaf, example.links.at(place)->model});
    return found == unnamed_ports_.end() ? no_ports_ : found->second;
  }

  // Where hosts keep one port number on all their leaves, wholly unnamed hosts are on the host's other leaves too.
  bool may_be_unnamed_on(SwitchIndex leaf, const Host& host, const Layout& usual) const {
    const std::set<int>& unnamed = unnamed_ports(leaf, *usual.example);
    if (unnamed.empty()) return false;
    if (2 * usual.aligned_hosts <= usual.hosts) return true;
    return std::any_of(host.links.begin(), host.links.end(), [&](const HostLink* link) {
      return unnamed.contains(link->switch_port) || unnamed_ports(link->leaf, host).size() < unnamed.size();
    });
  }

  // Without a usual layout, the NIC belongs where a fuller host with the same leaves has its other NICs. Failing that,
  // it belongs on one of the host's own leaves, or of the fuller hosts that share one with it.
  bool may_be_unnamed_nearby(const Host& host, const HostKind& fuller) const {
    if (unnamed_ports_.empty()) return false;
    const auto has_unnamed = [&](const std::vector<SwitchIndex>& leaves, const Host& example) {
      return std::any_of(leaves.begin(), leaves.end(),
                         [&](SwitchIndex leaf) { return !unnamed_ports(leaf, example).empty(); });
    };
    bool has_a_twin = false;
    bool is_beside_a_neighbour = has_unnamed(host.leaves, host);
    for (const SwitchIndex leaf : std::set(host.leaves.begin(), host.leaves.end())) {
      const auto neighbours = fuller.hosts_on.find(leaf);
      if (neighbours == fuller.hosts_on.end()) continue;
      for (const Host* neighbour : neighbours->second) {
        const std::vector<SwitchIndex> absent = absent_leaves(host, *neighbour);
        if (has_unnamed(absent, *neighbour)) return true;
        has_a_twin |= !absent.empty();
        is_beside_a_neighbour |= has_unnamed(neighbour->leaves, *neighbour);
      }
    }
    return !has_a_twin && is_beside_a_neighbour;
  }

  // The rail's leaf would have an unnamed adapter for each host of the group, and no more hosts than the other rails'.
  // Such leaves in whole sets are other groups, which have no names at all.
  bool may_have_an_unnamed_leaf(const Host& host, const HostKind& fuller) const {
    const std::vector<int>& host_links = survey_.tiers.host_links;
    const int group = survey_.layouts.of(host).hosts;
    int most = 0;
    for (const SwitchIndex leaf : host.leaves) most = std::max(most, host_links[leaf]);
    const auto fits = [&](const auto& unnamed) {
      const auto [leaf, model] = unnamed.first;
      const auto count = std::ssize(unnamed.second);
      return model == host.model && count >= group && count <= most && survey_.layouts.usual_on(leaf).empty();
    };
    return std::count_if(unnamed_ports_.begin(), unnamed_ports_.end(), fits) % fuller.nics != 0;
  }

  static void add(const Host& host, const std::vector<std::string>& usual_labels, MissingNics finding,
                  bool may_be_unnamed, Audit& audit) {
    if (may_be_unnamed) return audit.hosts_with_unnamed_nics.push_back(host.name);
    finding.node = host.name;
    finding.present = static_cast<int>(host.links.size());
    finding.expected = static_cast<int>(usual_labels.size());
    finding.devices = absent_labels(host, usual_labels);
    audit.missing_nics.push_back(std::move(finding));
  }

  const Survey& survey_;
  std::map<std::uint32_t, std::map<std::size_t, HostKind>> kinds_;                // by model, and then by number
  std::map<std::pair<SwitchIndex, std::uint32_t>, std::set<int>> unnamed_ports_;  // by switch and adapter's model
  const std::set<int> no_ports_;
};

}  // namespace

void find_missing_nics(const Survey& survey, Audit& audit) {
  const NicCensus census(survey);
  for (const Host& host : survey.hosts) census.judge(host, audit);
}

}  // namespace rdma_probe::cabling
