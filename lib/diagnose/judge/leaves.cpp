#include "judge/leaves.hpp"

#include <map>

namespace rdma_probe::judge {

Leaves::Leaves(const Fabric& fabric) : fabric_(fabric), leaves_(fabric.ports.size()), ports_(fabric.ports.size()) {
  for (const fabric::Rail& rail : fabric.rails) {
    routed_.push_back(fabric.is_routed(rail));
    std::map<std::pair<fabric::SwitchId, std::uint32_t>, LeafId> known;
    for (const PortId port : rail.ports) {
      const std::pair place(fabric.leaf_of(port), is_named(port) ? 0 : fabric.ports[port].subnet);
      leaves_[port] = known.try_emplace(place, port).first->second;
      ports_[leaves_[port]].push_back(port);
    }
  }
}

void Leaves::join(const Link& link) {
  if (!crosses(link) || is_named(link.server) || is_named(link.client)) return;
  LeafId kept = of(link.server);
  LeafId ended = of(link.client);
  if (ports_[kept].size() < ports_[ended].size()) std::swap(kept, ended);
  for (const PortId port : std::exchange(ports_[ended], {})) leaves_[ports_[kept].emplace_back(port)] = kept;
}

std::vector<LeafId> Leaves::of_rail(const fabric::Rail& rail) const {
  std::vector<LeafId> leaves;
  std::copy_if(rail.ports.begin(), rail.ports.end(), std::back_inserter(leaves),
               [&](PortId port) { return of(port) == port; });
  return leaves;
}

Routes::Routes(const Fabric& fabric, const Leaves& leaves)
    : fabric_(&fabric),
      leaves_(&leaves),
      nics_(fabric.ports.size()),
      uplinks_(fabric.ports.size()),
      spines_(fabric.rails.size()) {}

bool Routes::is_cut(const Link& link) const {
  if (bad_links_.contains(link.key())) return true;
  const Link leaves = leaves_of(link);
  return leaves_->crosses(link) && (leaves_apart_.contains(leaves.key()) || cut_uplinks_.contains(leaves.server) ||
                                    cut_uplinks_.contains(leaves.client));
}

Route Routes::between(const Link& link) const {
  if (is_cut(link)) return Route::bad;
  const bool leaves_a_leaf = leaves_->of(link.server) != leaves_->of(link.client);
  return leaves_a_leaf ? std::max(from_leaf(link.server), from_leaf(link.client)) : Route::clear;
}

Route Routes::of(const Link& link) const { return std::max({between(link), nics_[link.server], nics_[link.client]}); }

}  // namespace rdma_probe::judge
