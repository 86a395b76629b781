#pragma once

#include "simulated_fabric.hpp"

// A fabric, what is wrong with it, and what other jobs do on it. The simulator and the lab both play these.
namespace rdma_probe::plan {

enum class Layout : std::uint8_t {
  flat,        // one subnet
  rails,       // a subnet for each rail
  leaf_spine,  // routed, with equal-cost paths
  fat_tree,    // InfiniBand, whose flows have no labels
};
RDMA_PROBE_ENUM_NAMES(Layout, "flat", "rails", "leaf-spine", "fat-tree")

enum class Place : std::uint8_t { nic, node, link, cable, spine, leaf, uplinks, leaf_pair, rail };
RDMA_PROBE_ENUM_NAMES(Place, "nic", "node", "link", "cable", "spine", "leaf", "uplinks", "leaf-pair", "rail")

enum class Harm : std::uint8_t { dead, slow, lossy, late, small_mtu };
RDMA_PROBE_ENUM_NAMES(Harm, "dead", "slow", "lossy", "late", "small-mtu")

// Everything is counted from 0.
struct Fault {
  Place place = Place::nic;
  Harm harm = Harm::dead;
  std::uint32_t rail = 0;
  std::uint32_t at = 0;                   // a node, or a leaf
  std::uint32_t other = 0;                // a link's second node, a pair's second leaf, or a spine
  Direction direction = Direction::both;  // a cable sends from its leaf
  double size = 0;                        // the share of its rate that it keeps, or of the packets that it loses
  RDMA_PROBE_FIELDS(place, harm, rail, at, other, direction, size)
};

struct Scenario {
  std::uint32_t seed = 0;
  Layout layout = Layout::flat;
  std::uint32_t nodes = 2;
  std::uint32_t rails = 1;
  std::uint32_t nodes_per_leaf = 0;
  std::uint32_t spines = 0;
  bool mapped = false;
  bool tcp = false;
  bool brief_measurements = false;  // of milliseconds, as on a card
  std::vector<Fault> faults;
  std::optional<std::uint32_t> busy_node;  // another job uses its first NIC
  std::optional<std::uint32_t> busy_leaf;  // other nodes fill its uplinks on the first rail
  RDMA_PROBE_FIELDS(seed, layout, nodes, rails, nodes_per_leaf, spines, mapped, tcp, brief_measurements, faults,
                    busy_node, busy_leaf)

  // Without leaves, all nodes are on one.
  std::uint32_t leaf_of(std::uint32_t node) const { return nodes_per_leaf == 0 ? 0 : node / nodes_per_leaf; }
  std::uint32_t leaves() const { return leaf_of(nodes - 1) + 1; }
  bool has_traffic() const { return busy_node || busy_leaf; }
};

// The lab has up to 16 nodes with two rails over TCP. Only its first rail has leaves, and it can delay no NIC.
enum class Stage : std::uint8_t { simulator, lab };
Scenario draw_scenario(std::uint32_t seed, Stage stage);
SimulatedFabric simulate(const Scenario& scenario);

}  // namespace rdma_probe::plan
