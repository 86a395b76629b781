#include "model/run_record.hpp"

namespace rdma_probe {
inline namespace model {

std::vector<NicRef> RunRecord::nics_of(std::uint32_t node) const {
  std::vector<NicRef> listed;
  for (std::uint32_t index = 0; index < nodes[node].nics.size(); ++index) {
    if (summary({node, index}).listed) listed.push_back({node, index});
  }
  return listed;
}

std::vector<NicRef> RunRecord::nics() const {
  std::vector<NicRef> listed;
  for (std::uint32_t node = 0; node < nodes.size(); ++node) {
    for (const NicRef ref : nics_of(node)) listed.push_back(ref);
  }
  return listed;
}

// The index comes from an agent, so it is checked.
const NicAddress* RunRecord::address_of(const Trial& trial, Side side) const {
  const std::vector<NicAddress>& addresses = nic(end_of(trial, side)).addresses;
  const std::size_t index = facts_of(trial, side).address.value_or(addresses.size());
  return index < addresses.size() ? &addresses[index] : nullptr;
}

const std::vector<std::string>& RunRecord::switches_above(NicRef ref) const {
  const std::optional<SwitchPort>& place = nodes[ref.node].nics[ref.nic].switch_port;
  return place ? place->switches : nodes[ref.node].switches;
}

std::vector<std::string> RunRecord::nodes_standing(NicStatus standing) const {
  std::vector<std::string> names;
  for (const Inventory& node : nodes) {
    if (node.standing == standing) names.push_back(node.name);
  }
  return names;
}

NamedNics::NamedNics(const RunRecord& run) : run_(run) {
  for (std::uint32_t node = 0; node < run.nodes.size(); ++node) nodes_[run.nodes[node].name] = node;
}

std::optional<std::uint32_t> NamedNics::node(std::string_view name) const {
  const auto found = nodes_.find(name);
  return found == nodes_.end() ? std::nullopt : std::optional(found->second);
}

std::vector<NicRef> NamedNics::all(std::string_view node_name, const std::optional<std::string>& device,
                                   std::optional<int> port) const {
  const std::optional<std::uint32_t> index = node(node_name);
  std::vector<NicRef> found = index ? run_.nics_of(*index) : std::vector<NicRef>();
  std::erase_if(found, [&](NicRef ref) {
    return (device && device != run_.nic(ref).name) || (port && port != run_.nic(ref).port);
  });
  return found;
}

}  // namespace model
}  // namespace rdma_probe
