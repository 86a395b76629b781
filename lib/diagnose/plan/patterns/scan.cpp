// A ring on each rail, so that every NIC has two peers however large the job is.

#include "plan/pattern.hpp"

namespace rdma_probe::plan {
namespace {

// In a ring of four, two bad NICs opposite each other would leave no good link to compare with.
constexpr std::uint32_t most_without_a_ring = 4;

std::vector<PortId> ring_order(const fabric::Fabric& fabric, const fabric::Rail& rail) {
  std::vector<NicRef> nics;
  nics.reserve(rail.ports.size());
  for (const PortId port : rail.ports) nics.push_back(fabric.ports[port].ref);
  std::vector<PortId> ports;
  for (const NicRef nic : fabric.switches.crossing_order(nics)) ports.push_back(fabric.id_of(nic));
  // A slower generation as a peer would hide that a NIC has lost half its speed.
  std::stable_sort(ports.begin(), ports.end(),
                   [&](auto a, auto b) { return fabric.ports[a].peer_group < fabric.ports[b].peer_group; });
  return ports;
}

std::vector<Pairing> ring(std::uint32_t count) {
  if (count <= most_without_a_ring) return round_robin(count);
  std::vector<Pairing> pairings;
  pairings.reserve(count);
  // The even places serve, so each NIC receives and sends by turns, and a queue has time to drain in between.
  for (std::uint32_t i = 0; i + 1 < count; ++i) pairings.push_back({i + i % 2, i + 1 - i % 2, i % 2});
  pairings.push_back({0, count - 1, count % 2 == 0 ? 1U : 2U});
  return pairings;
}

PlannedLinks scan_links(const fabric::Fabric& fabric) {
  PlannedLinks links;
  for (const fabric::Rail& rail : fabric.rails) {
    const std::vector<PortId> ports = ring_order(fabric, rail);
    for (const Pairing& pair : ring(ports.size()))
      links.push_back({{ports[pair.server], ports[pair.client]}, 0, pair.turn});
  }
  return links;
}

// With every second NIC slow a ring reads the same all round, and without a line rate that looks healthy. These links
// close each three neighbours to a triangle, so two good NICs meet if over a third are good. In a small ring the one or
// two left over would upset that share, so they join the last three.
PlannedLinks ring_chords(const fabric::Fabric& fabric) {
  constexpr std::size_t small_ring = 10;
  PlannedLinks links;
  for (const fabric::Rail& rail : fabric.rails) {
    if (rail.ports.size() <= most_without_a_ring || fabric.has_line_rate(rail.ports.front())) continue;
    const std::vector<PortId> ports = ring_order(fabric, rail);
    for (std::size_t first = 0; first + 3 <= ports.size(); first += 3) {
      const std::size_t end = ports.size() <= small_ring && first + 6 > ports.size() ? ports.size() : first + 3;
      for (std::size_t one = first; one < end; ++one) {
        for (std::size_t other = one + 2; other < end && other + 1 < one + ports.size(); ++other) {
          links.push_back({{ports[one], ports[other]}});
        }
      }
    }
  }
  return links;
}

}  // namespace

const Pattern scan_pattern{.mode = Mode::scan,
                           .coverage = {.several_peers = true},
                           .links = scan_links,
                           .baseline_links = ring_chords,
                           .least_peers = 2};

// Before its load, a soak looks at the NICs as a scan does.
const Pattern soak_pattern{.mode = Mode::soak,
                           .coverage = {.several_peers = true},
                           .links = scan_links,
                           .baseline_links = ring_chords,
                           .least_peers = 2};

// So does the mode nccl before its collectives.
const Pattern nccl_pattern{.mode = Mode::nccl,
                           .coverage = {.several_peers = true},
                           .links = scan_links,
                           .baseline_links = ring_chords,
                           .least_peers = 2};

}  // namespace rdma_probe::plan
