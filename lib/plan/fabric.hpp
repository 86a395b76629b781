#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "node/addresses.hpp"
#include "plan/campaign.hpp"
#include "plan/switch_tree.hpp"

namespace rdma_probe::plan {

using PortId = std::uint32_t;
inline constexpr std::uint32_t no_rail = std::numeric_limits<std::uint32_t>::max();

enum class Readiness : std::uint8_t { ready, down, no_address, unusable };

// A NIC that the user's settings allow.
struct Port {
  NicRef ref;
  const InventoryNic* entry = nullptr;
  Readiness readiness = Readiness::ready;
  std::uint32_t subnet = 0;      // equal for NICs on one subnet; 0 where there is none to go by
  std::uint32_t rail = no_rail;  // none for a port that takes no part
  std::uint32_t place = 0;       // in its rail, if it is ready
  std::uint32_t group = 0;       // equal for NICs that should perform alike
  double line_gbps = 0;          // 0 where the rate is not real
  bool below_its_kind = false;   // its link or PCIe link trained lower than those of its group

  const Nic& nic() const { return entry->nic; }
  bool live() const { return readiness == Readiness::ready && rail != no_rail; }
};

struct Link {
  PortId server = 0;
  PortId client = 0;
  std::uint32_t round = 0;  // of the mode's measuring rounds
  std::uint32_t phase = 0;  // links of one round and phase share no NIC

  // The same for both directions.
  std::uint64_t key() const { return std::uint64_t{std::min(server, client)} << 32 | std::max(server, client); }
};

inline bool runs_before(const Link& a, const Link& b) {
  return a.round != b.round ? a.round < b.round : a.phase < b.phase;
}

// The nodes as the planner sees them.
struct Fabric {
  Fabric(const PlanSettings& plan_settings, const std::vector<Inventory>& inventories);

  const PlanSettings& settings;
  const std::vector<Inventory>& nodes;
  Mode mode;
  SwitchTree switches;
  bool tcp = false;
  std::vector<Port> ports;                    // sorted by NicRef
  std::vector<std::vector<PortId>> ports_of;  // per node
  std::vector<std::vector<PortId>> rails;     // the live ports of each, one per node, leaf by leaf
  std::uint32_t group_count = 0;

  bool single_node() const { return nodes.size() == 1; }
  // The user named the NICs, so none of them is taken for unused.
  bool named_by_user() const;
  node::AddressWishes wishes() const { return {settings.gid_index, settings.netdevs}; }

  PortId id_of(NicRef ref) const;
  std::uint32_t node_of(PortId port) const { return ports[port].ref.node; }
  const std::string& node_name(PortId port) const { return nodes[node_of(port)].name; }
  Transport transport_of(PortId port) const;
  std::vector<SwitchId> uplinks_of(const Link& link) const;

  std::string device_label(PortId port) const;
  // "gpu01 mlx5_0".
  std::string label(PortId port) const;
  Finding about_nic(PortId port, std::string code, std::string reason) const;
  Finding about_link(PortId port, PortId peer, std::string code, std::string reason) const;
};

}  // namespace rdma_probe::plan
