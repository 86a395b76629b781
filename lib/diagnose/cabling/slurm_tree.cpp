// Leaves that serve the same hosts, as the rails of one group do, become one switch. So do the switches of a higher
// tier that join the same groups.

#include "cabling/slurm_tree.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "base/text.hpp"
#include "cabling/disjoint_sets.hpp"
#include "cabling/hosts.hpp"
#include "cabling/tiers.hpp"
#include "cabling/votes.hpp"

namespace rdma_probe::cabling {
namespace {

// Slurm allows 64, and a number may be added.
constexpr std::size_t max_slurm_name_bytes = 56;

bool is_ascii_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
bool fits_a_slurm_name(char c) { return is_ascii_letter(c) || (c >= '0' && c <= '9') || c == '-' || c == '_'; }

bool is_slurm_node_name(const std::string& name) {
  return std::all_of(name.begin(), name.end(), [](char c) { return fits_a_slurm_name(c) || c == '.'; });
}

// A host that spills over to the next leaf, or has one stray cable, does not join two leaves.
DisjointSets join_rails(const std::vector<Host>& hosts, std::size_t switch_count) {
  std::vector<int> served(switch_count);
  std::vector<int> shared_with_any(switch_count);
  std::map<std::pair<SwitchIndex, SwitchIndex>, int> shared;
  for (const Host& host : hosts) {
    const std::set<SwitchIndex> leaves(host.leaves.begin(), host.leaves.end());
    for (auto one = leaves.begin(); one != leaves.end(); ++one) {
      ++served[*one];
      shared_with_any[*one] += leaves.size() > 1;
      for (auto other = std::next(one); other != leaves.end(); ++other) ++shared[{*one, *other}];
    }
  }
  DisjointSets joined(switch_count);
  for (const auto& [leaves, count] : shared) {
    const auto [one, other] = leaves;
    const int bar = std::max({std::min(served[one], served[other]), shared_with_any[one], shared_with_any[other]});
    if (2 * count > bar) joined.unite(one, other);
  }
  return joined;
}

class TreeBuilder {
 public:
  TreeBuilder(const Wiring& wiring, const std::vector<Host>& hosts)
      : wiring_(wiring), joined_(join_rails(hosts, wiring.switches.size())) {
    std::map<std::uint32_t, SlurmSwitch> groups;
    for (const Host& host : hosts) groups[home_of(host)].nodes.push_back(host.name);
    std::vector<SwitchIndex> all(wiring.switches.size());
    std::iota(all.begin(), all.end(), 0);
    add_level(std::move(groups), all);
  }

  void join_by(const std::vector<SwitchIndex>& members, const Tiers& tiers) {
    for (const auto& [side, leaf] : tiers.hanging) joined_.unite(side, leaf);
    for (const SwitchIndex at : members) {
      for (const auto& cables : tiers.below(at)) joined_.unite(at, cables.first);
    }
    std::map<std::uint32_t, std::vector<Top>> below;
    for (Top& top : std::exchange(tops_, {})) below[joined_.find(top.at)].push_back(std::move(top));
    std::map<std::uint32_t, SlurmSwitch> groups;
    for (auto& [group, tops] : below) {
      if (tops.size() == 1) {
        tops_.push_back(std::move(tops.front()));
        continue;
      }
      for (const Top& top : tops) groups[group].children.push_back(top.name);
    }
    add_level(std::move(groups), members);
  }

  SlurmTree finish() && {
    if (tops_.size() > 1) {
      SlurmSwitch root{unique_name("fabric")};
      for (const Top& top : tops_) root.children.push_back(top.name);
      tree_.switches.push_back(std::move(root));
      tree_.top_is_assumed = true;
    }
    return std::move(tree_);
  }

 private:
  // A switch of the tree that has no parent yet, and a real switch in it.
  struct Top {
    SwitchIndex at = 0;
    std::string name;
  };

  // The group with most of the host's NICs, or with the first of them.
  std::uint32_t home_of(const Host& host) {
    std::map<std::uint32_t, int> nics;
    for (const SwitchIndex leaf : host.leaves) ++nics[joined_.find(leaf)];
    const std::uint32_t first = joined_.find(host.leaves.front());
    return nics[first] == nics[commonest(nics)] ? first : commonest(nics);
  }

  // Names each group after the first of `members` in it.
  void add_level(std::map<std::uint32_t, SlurmSwitch> groups, const std::vector<SwitchIndex>& members) {
    std::vector<SwitchIndex> sorted = members;
    std::sort(sorted.begin(), sorted.end(), [&](SwitchIndex a, SwitchIndex b) {
      return natural_less(wiring_.switches[a].name, wiring_.switches[b].name);
    });
    std::vector<std::uint32_t> order;
    for (const SwitchIndex at : sorted) {
      const auto group = groups.find(joined_.find(at));
      if (group == groups.end()) continue;
      if (group->second.stands_for.empty()) order.push_back(group->first);
      group->second.stands_for.push_back(wiring_.switches[at].name);
    }
    for (const std::uint32_t at : order) {
      SlurmSwitch& group = groups[at];
      group.name = unique_name(group.stands_for.front());
      tops_.push_back({at, group.name});
      tree_.switches.push_back(std::move(group));
    }
  }

  std::string unique_name(std::string name) {
    std::replace_if(name.begin(), name.end(), std::not_fn(fits_a_slurm_name), '_');
    if (name.empty() || !is_ascii_letter(name.front())) name.insert(name.begin(), 's');
    name.resize(std::min(name.size(), max_slurm_name_bytes));
    int& uses = uses_[to_lower(name)];
    if (++uses == 1) return name;
    for (;; ++uses) {
      std::string numbered = fmt::format("{}_{}", name, uses);
      if (uses_.try_emplace(to_lower(numbered), 1).second) return numbered;
    }
  }

  const Wiring& wiring_;
  DisjointSets joined_;
  std::vector<Top> tops_;
  std::map<std::string, int> uses_;
  SlurmTree tree_;
};

}  // namespace

SlurmTree make_slurm_tree(const Wiring& wiring) {
  std::vector<Host> hosts = find_hosts(wiring);
  std::erase_if(hosts, [](const Host& host) { return !is_slurm_node_name(host.name); });
  TreeBuilder builder(wiring, hosts);
  const Tiers tiers = find_tiers(wiring);
  const auto members = tiers.members();
  for (std::size_t tier = 2; tier < members.size(); ++tier) builder.join_by(members[tier], tiers);
  SlurmTree tree = std::move(builder).finish();
  tree.adapters_left_out = wiring.host_links.size();
  for (const Host& host : hosts) tree.adapters_left_out -= host.links.size();
  return tree;
}

}  // namespace rdma_probe::cabling
