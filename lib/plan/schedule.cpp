#include "plan/schedule.hpp"

#include <algorithm>

namespace rdma_probe::plan {
namespace {

// Of nodes, or of places in a list.
struct Pairing {
  std::uint32_t server = 0;
  std::uint32_t client = 0;
  std::uint32_t turn = 0;
};

std::vector<std::uint32_t> nodes_with_live_ports(const Fabric& fabric) {
  std::vector<std::uint32_t> nodes;
  for (const Port& port : fabric.ports) {
    if (port.live() && (nodes.empty() || nodes.back() != port.ref.node)) nodes.push_back(port.ref.node);
  }
  return nodes;
}

// First and second, third and fourth. Those left without a partner pair up, and the last of them borrows one.
std::vector<Pairing> pair_neighbours(const std::vector<std::uint32_t>& nodes) {
  std::vector<Pairing> pairings;
  std::vector<std::uint32_t> single;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (nodes[i] % 2 == 0 && i + 1 < nodes.size() && nodes[i + 1] == nodes[i] + 1) {
      pairings.push_back({nodes[i], nodes[i + 1]});
      ++i;
    } else {
      single.push_back(nodes[i]);
    }
  }
  for (std::size_t i = 0; i + 1 < single.size(); i += 2) pairings.push_back({single[i], single[i + 1]});
  if (single.size() % 2 == 1 && !pairings.empty()) pairings.push_back({pairings.front().server, single.back(), 1});
  return pairings;
}

// The circle method: count - 1 turns, or count where that is odd.
std::vector<Pairing> round_robin(std::uint32_t count) {
  std::vector<Pairing> pairings;
  const std::uint32_t turns = count % 2 == 0 ? count - 1 : count;
  for (std::uint32_t turn = 0; count > 1 && turn < turns; ++turn) {
    if (count % 2 == 0) pairings.push_back({turn, count - 1, turn});
    for (std::uint32_t step = 1; step <= turns / 2; ++step) {
      const std::uint32_t left = (turn + step) % turns;
      const std::uint32_t right = (turn + turns - step) % turns;
      pairings.push_back({std::min(left, right), std::max(left, right), turn});
    }
  }
  return pairings;
}

std::vector<Pairing> ring(std::uint32_t count) {
  // In a ring of four, two bad NICs opposite each other would leave no good link to compare with.
  if (count <= 4) return round_robin(count);
  std::vector<Pairing> pairings;
  pairings.reserve(count);
  // The even places serve, so each NIC receives and sends by turns, and a queue has time to drain in between.
  for (std::uint32_t i = 0; i + 1 < count; ++i) pairings.push_back({i + i % 2, i + 1 - i % 2, i % 2});
  pairings.push_back({0, count - 1, count % 2 == 0 ? 1U : 2U});
  return pairings;
}

// Per node of the rail: its live port.
std::vector<std::optional<PortId>> ports_by_node(const Fabric& fabric, const std::vector<PortId>& rail) {
  std::vector<std::optional<PortId>> ports(fabric.nodes.size());
  for (const PortId id : rail) ports[fabric.node_of(id)] = id;
  return ports;
}

void add_rail_links(const Fabric& fabric, const std::vector<PortId>& rail, std::vector<Link>& links) {
  const auto port_on = ports_by_node(fabric, rail);
  std::vector<std::uint32_t> nodes;
  for (std::uint32_t node = 0; node < port_on.size(); ++node) {
    if (port_on[node]) nodes.push_back(node);
  }
  if (fabric.mode == Mode::pair) {
    for (const Pairing& pair : pair_neighbours(nodes)) {
      links.push_back({*port_on[pair.server], *port_on[pair.client], pair.turn});
    }
    return;
  }
  const bool scan = fabric.mode == Mode::scan;
  if (scan) {
    nodes = fabric.switches.crossing_order(nodes);
    // A slower generation as a peer would hide that a NIC has lost half its speed.
    const auto group = [&](std::uint32_t node) { return fabric.ports[*port_on[node]].group; };
    std::stable_sort(nodes.begin(), nodes.end(), [&](auto a, auto b) { return group(a) < group(b); });
  }
  for (const Pairing& pair : scan ? ring(nodes.size()) : round_robin(nodes.size())) {
    links.push_back(
        {*port_on[nodes[pair.server]], *port_on[nodes[pair.client]], scan ? 0 : pair.turn, scan ? pair.turn : 0});
  }
}

void add_matrix_cells(const Fabric& fabric, const Pairing& pair, std::vector<Link>& links) {
  for (const PortId client : fabric.ports_of[pair.client]) {
    for (const PortId server : fabric.ports_of[pair.server]) {
      if (fabric.ports[client].live() && fabric.ports[server].live() &&
          fabric.transport_of(client) == fabric.transport_of(server)) {
        links.push_back({server, client, pair.turn});
      }
    }
  }
}

}  // namespace

std::vector<Link> propose_links(const Fabric& fabric) {
  std::vector<Link> links;
  if (fabric.mode == Mode::matrix) {
    const std::vector<Pairing> pairs =
        fabric.single_node() ? std::vector<Pairing>(1) : pair_neighbours(nodes_with_live_ports(fabric));
    for (const Pairing& pair : pairs) add_matrix_cells(fabric, pair, links);
  } else if (fabric.single_node()) {
    for (const std::vector<PortId>& rail : fabric.rails) links.push_back({rail.front(), rail.front()});
  } else {
    for (const std::vector<PortId>& rail : fabric.rails) add_rail_links(fabric, rail, links);
  }
  // Node by node within a phase, so that each pass over a large job fetches a node's data once, not once per rail.
  std::stable_sort(links.begin(), links.end(), [&](const Link& a, const Link& b) {
    return runs_before(a, b) || (!runs_before(b, a) && fabric.node_of(a.server) < fabric.node_of(b.server));
  });
  return links;
}

bool measures_both_ways(const Fabric& fabric) {
  return (fabric.mode == Mode::scan || fabric.mode == Mode::full) && !fabric.single_node();
}

}  // namespace rdma_probe::plan
