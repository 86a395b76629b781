// Every two nodes, on each rail.

#include "plan/pattern.hpp"

namespace rdma_probe::plan {
namespace {

PlannedLinks full_links(const fabric::Fabric& fabric) {
  PlannedLinks links;
  for (const fabric::Rail& rail : fabric.rails) {
    for (const Pairing& pair : round_robin(rail.ports.size())) {
      links.push_back({{rail.ports[pair.server], rail.ports[pair.client]}, pair.turn});
    }
  }
  return links;
}

}  // namespace

const Pattern full_pattern{.mode = Mode::full, .coverage = {.several_peers = true}, .links = full_links};

}  // namespace rdma_probe::plan
