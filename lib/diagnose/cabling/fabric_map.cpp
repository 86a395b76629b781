#include "cabling/fabric_map.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/hostlist.hpp"
#include "base/text.hpp"
#include "cabling/descriptions.hpp"
#include "cabling/disjoint_sets.hpp"
#include "cabling/tiers.hpp"

namespace rdma_probe::cabling {
namespace {

// Every NIC's place repeats it, and a thousand unnamed switches do not fold.
constexpr std::size_t max_level_name_bytes = 200;

std::string level_name(const std::vector<std::string>& names) {
  std::string folded = fold_hostlist(names);
  if (names.size() == 1 || folded.size() <= max_level_name_bytes) return folded;
  return fmt::format("{}+{}", *std::min_element(names.begin(), names.end()), names.size() - 1);
}

std::string nic_key(std::string_view node, std::string_view device, int port) {
  return to_lower(fmt::format("{}\n{}\n{}", short_host_name(node), device, port));
}

}  // namespace

FabricMap::FabricMap(const Wiring& wiring) : paths_(wiring.switches.size()) {
  for (SwitchIndex at = 0; at < paths_.size(); ++at) {
    names_.push_back(wiring.switches[at].name);
    paths_[at].push_back(at);
  }
  // The switches of a tier are parallel when the tiers below join them.
  const Tiers tiers = find_tiers(wiring);
  const auto members = tiers.members();
  DisjointSets joined(paths_.size());
  for (const auto& [side, leaf] : tiers.hanging) joined.unite(side, leaf);
  for (std::size_t tier = 2; tier < members.size(); ++tier) {
    for (const SwitchIndex at : members[tier]) {
      for (const auto& cables : tiers.below(at)) joined.unite(at, cables.first);
    }
    std::map<std::uint32_t, std::vector<std::string>> levels;
    for (const SwitchIndex at : members[tier]) levels[joined.find(at)].push_back(names_[at]);
    std::map<std::uint32_t, std::uint32_t> name_of_level;
    for (const auto& [level, names] : levels) {
      name_of_level[level] = static_cast<std::uint32_t>(names_.size());
      names_.push_back(level_name(names));
    }
    for (SwitchIndex at = 0; at < paths_.size(); ++at) {
      const auto level = name_of_level.find(joined.find(at));
      if (level != name_of_level.end()) paths_[at].push_back(level->second);
    }
  }
  for (const HostLink& link : wiring.host_links) {
    const LeafPort leaf_port{link.leaf, link.switch_port, link.switch_port_name};
    if (wiring.format == MapFormat::csv) by_name_.emplace(nic_key(link.node, link.device, link.port), leaf_port);
    if (link.guid != 0) by_guid_.emplace(link.guid, leaf_port);
  }
}

NicPlace FabricMap::place_of(const LeafPort& leaf_port) const {
  NicPlace place{.switch_port_name = unless_empty(leaf_port.name)};
  if (leaf_port.port != unnumbered_port) place.switch_port = leaf_port.port;
  const std::vector<std::uint32_t>& path = paths_[leaf_port.at];
  for (auto name = path.rbegin(); name != path.rend(); ++name) place.switches.push_back(names_[*name]);
  return place;
}

std::optional<NicPlace> FabricMap::find_by_guid(std::uint64_t port_guid) const {
  const auto found = by_guid_.find(port_guid);
  return found == by_guid_.end() ? std::nullopt : std::optional(place_of(found->second));
}

std::optional<NicPlace> FabricMap::find_by_name(std::string_view node, std::string_view device, int port) const {
  const auto found = by_name_.find(nic_key(node, device, port));
  return found == by_name_.end() ? std::nullopt : std::optional(place_of(found->second));
}

FabricMap read_fabric_map(const Path& path) { return FabricMap(read_wiring(path)); }

}  // namespace rdma_probe::cabling
