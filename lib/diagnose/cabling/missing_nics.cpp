// A map shows what is there, so a host with fewer NICs than others is either damaged or of another kind. It is taken
// for damaged only when it is like the fuller hosts in every other way, and no unnamed adapter could be its own.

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
  std::set<SwitchIndex> leaves;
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
  explicit NicCensus(const Survey& survey) : survey_(survey), unnamed_ports_(survey.wiring.switches.size()) {
    for (const Host& host : survey.hosts) {
      HostKind& kind = kinds_[host.model][host.links.size()];
      kind.nics = static_cast<int>(host.links.size());
      ++kind.hosts;
      ++kind.families[host.family];
      ++kind.families_at_mbps[{host.family, host.fastest_mbps}];
      ++kind.labels[host.labels];
      kind.leaves.insert(host.leaves.begin(), host.leaves.end());
    }
    for (auto& of_model : kinds_) {
      for (auto& [nics, kind] : of_model.second) kind.usual_labels = commonest(kind.labels);
    }
    for (const HostLink& link : survey.wiring.host_links) {
      if (!link.node.empty()) continue;
      unnamed_ports_[link.leaf].insert(link.switch_port);
      unnamed_models_.insert(link.model);
      if (survey.layouts.usual_on(link.leaf).empty()) models_on_unknown_leaves_.insert(link.model);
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
                   (no_leaf ? models_on_unknown_leaves_ : unnamed_models_).contains(host.model), audit);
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
           std::none_of(leaves.begin(), leaves.end(), [&](SwitchIndex leaf) { return fuller.leaves.contains(leaf); });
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

  // Where hosts keep one port number on all their leaves, wholly unnamed hosts are on the host's other leaves too.
  bool may_be_unnamed_on(SwitchIndex leaf, const Host& host, const Layout& usual) const {
    const std::set<int>& unnamed = unnamed_ports_[leaf];
    if (unnamed.empty()) return false;
    if (2 * usual.aligned_hosts <= usual.hosts) return true;
    return std::any_of(host.links.begin(), host.links.end(), [&](const HostLink* link) {
      return unnamed.contains(link->switch_port) || unnamed_ports_[link->leaf].size() < unnamed.size();
    });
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
  std::map<std::uint32_t, std::map<std::size_t, HostKind>> kinds_;  // by model, and then by number
  std::vector<std::set<int>> unnamed_ports_;                        // of each switch
  std::set<std::uint32_t> unnamed_models_;
  std::set<std::uint32_t> models_on_unknown_leaves_;
};

}  // namespace

void find_missing_nics(const Survey& survey, Audit& audit) {
  const NicCensus census(survey);
  for (const Host& host : survey.hosts) census.judge(host, audit);
}

}  // namespace rdma_probe::cabling
