#include "fabric/switch_tree.hpp"

#include <algorithm>
#include <map>

namespace rdma_probe::fabric {

SwitchTree::SwitchTree(const std::vector<Inventory>& nodes) : switches_(1) {
  std::map<std::pair<SwitchId, std::string>, SwitchId> known;
  const auto add = [&](const std::vector<std::string>& names) {
    SwitchId above = 0;
    for (const std::string& name : names) {
      const auto [entry, is_new] = known.try_emplace({above, name}, switches_.size());
      if (is_new) switches_.push_back({name, above, switches_[above].depth + 1, switches_[above].children++});
      above = entry->second;
    }
    return above;
  };
  for (const Inventory& node : nodes) {
    first_nics_.push_back(leaves_.size());
    const SwitchId by_slurm = add(node.switches);
    for (const InventoryNic& entry : node.nics)
      leaves_.push_back(entry.switch_port ? add(entry.switch_port->switches) : by_slurm);
  }
}

std::optional<SwitchId> SwitchTree::parent(SwitchId id) const {
  return switches_[id].parent == 0 ? std::nullopt : std::optional(switches_[id].parent);
}

std::vector<SwitchId> SwitchTree::uplinks_between(NicRef nic, NicRef other) const {
  std::vector<SwitchId> uplinks;
  for (SwitchId ours = leaf_of(nic), theirs = leaf_of(other); ours != theirs;) {
    SwitchId& deeper = switches_[ours].depth >= switches_[theirs].depth ? ours : theirs;
    uplinks.push_back(deeper);
    deeper = switches_[deeper].parent;
  }
  return uplinks;
}

std::vector<NicRef> SwitchTree::crossing_order(const std::vector<NicRef>& nics) const {
  std::vector<std::vector<NicRef>> by_leaf(size());
  for (const NicRef nic : nics) by_leaf[leaf_of(nic)].push_back(nic);

  // NICs go in twos from each leaf. Sorting those by their place at each level, the top level last, makes
  // consecutive ones part as high in the tree as they can.
  std::vector<std::pair<std::vector<std::uint32_t>, NicRef>> keyed;
  for (SwitchId leaf = 0; leaf < size(); ++leaf) {
    std::vector<std::uint32_t> key{0};
    for (SwitchId id = leaf; id != 0; id = switches_[id].parent) key.push_back(switches_[id].place);
    const std::size_t last_two = std::max<std::size_t>(by_leaf[leaf].size() / 2, 1) - 1;
    for (std::size_t i = 0; i < by_leaf[leaf].size(); ++i) {
      key[0] = std::min(i / 2, last_two);
      keyed.emplace_back(key, by_leaf[leaf][i]);
    }
  }
  std::sort(keyed.begin(), keyed.end());

  std::vector<NicRef> order;
  order.reserve(keyed.size());
  for (const auto& entry : keyed) order.push_back(entry.second);
  return order;
}

}  // namespace rdma_probe::fabric
