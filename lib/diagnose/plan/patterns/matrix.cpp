// Every NIC of the second node to every NIC of the first, and so on for the third and fourth.

#include "plan/pattern.hpp"

namespace rdma_probe::plan {
namespace {

PlannedLinks matrix_links(const fabric::Fabric& fabric) {
  std::vector<std::uint32_t> nodes;
  for (const fabric::Port& port : fabric.ports) {
    if (port.live() && (nodes.empty() || nodes.back() != port.ref.node)) nodes.push_back(port.ref.node);
  }
  PlannedLinks links;
  for (const Pairing& pair : fabric.single_node() ? std::vector<Pairing>(1) : pair_neighbours(nodes)) {
    for (const PortId client : fabric.ports_of[pair.client]) {
      for (const PortId server : fabric.ports_of[pair.server]) {
        if (fabric.ports[client].live() && fabric.ports[server].live() &&
            fabric.transport_of(client) == fabric.transport_of(server)) {
          links.push_back({{server, client}, pair.turn});
        }
      }
    }
  }
  return links;
}

}  // namespace

const Pattern matrix_pattern{.mode = Mode::matrix, .coverage = {.across_rails = true}, .links = matrix_links};

}  // namespace rdma_probe::plan
