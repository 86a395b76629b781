#include "cabling/layouts.hpp"

#include <algorithm>
#include <set>

namespace rdma_probe::cabling {
namespace {

// Bounds the work for each host. No real leaf serves more kinds of host.
constexpr std::size_t max_layouts_on_a_leaf = 8;

bool is_commoner(const Layout* a, const Layout* b) {
  return a->hosts != b->hosts ? a->hosts > b->hosts : a->example < b->example;
}

std::set<SwitchIndex> distinct_leaves(const Host& host) { return {host.leaves.begin(), host.leaves.end()}; }

}  // namespace

Layouts::Layouts(const std::vector<Host>& hosts, std::size_t switch_count) : usual_(switch_count) {
  for (const Host& host : hosts) {
    Layout& layout = all_.try_emplace({host.labels, host.leaves}, Layout{&host}).first->second;
    ++layout.hosts;
    layout.aligned_hosts += std::all_of(host.links.begin(), host.links.end(), [&](const HostLink* link) {
      return link->switch_port == host.links.front()->switch_port;
    });
    ++layout.families[host.family];
  }
  std::map<std::vector<std::string>, std::map<SwitchIndex, int>> hosts_with;
  for (const auto& [key, layout] : all_) {
    auto& on_leaf = hosts_with[key.first];
    for (const SwitchIndex leaf : distinct_leaves(*layout.example)) on_leaf[leaf] += layout.hosts;
  }
  for (const auto& [key, layout] : all_) {
    auto& on_leaf = hosts_with[key.first];
    const std::set<SwitchIndex> leaves = distinct_leaves(*layout.example);
    std::size_t majorities = 0;
    for (const SwitchIndex leaf : leaves) majorities += 2 * layout.hosts > on_leaf[leaf];
    if (layout.hosts < 2 || 2 * majorities < leaves.size()) continue;
    for (const SwitchIndex leaf : leaves) usual_[leaf].push_back(&layout);
  }
  for (std::vector<const Layout*>& usual : usual_) {
    std::sort(usual.begin(), usual.end(), is_commoner);
    usual.resize(std::min(usual.size(), max_layouts_on_a_leaf));
  }
}

std::vector<const Layout*> Layouts::usual_beside(const Host& host) const {
  std::vector<const Layout*> found;
  for (const SwitchIndex leaf : host.leaves) found.insert(found.end(), usual_[leaf].begin(), usual_[leaf].end());
  std::sort(found.begin(), found.end(), is_commoner);
  found.erase(std::unique(found.begin(), found.end()), found.end());
  return found;
}

}  // namespace rdma_probe::cabling
