// The first node with the second, the third with the fourth, on each rail.

#include <map>

#include "plan/pattern.hpp"

namespace rdma_probe::plan {
namespace {

PlannedLinks pair_links(const fabric::Fabric& fabric) {
  PlannedLinks links;
  for (const fabric::Rail& rail : fabric.rails) {
    std::map<std::uint32_t, PortId> port_on;
    for (const PortId port : rail.ports) port_on[fabric.node_of(port)] = port;
    std::vector<std::uint32_t> nodes;
    nodes.reserve(port_on.size());
    for (const auto& entry : port_on) nodes.push_back(entry.first);
    for (const Pairing& pair : pair_neighbours(nodes)) {
      links.push_back({{port_on[pair.server], port_on[pair.client]}, pair.turn});
    }
  }
  return links;
}

}  // namespace

const Pattern pair_pattern{.mode = Mode::pair, .links = pair_links, .checks_reverse = true};

}  // namespace rdma_probe::plan
