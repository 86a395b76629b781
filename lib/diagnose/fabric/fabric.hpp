#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "fabric/switch_tree.hpp"
#include "model/conclusion.hpp"
#include "model/run_record.hpp"
#include "node/addresses.hpp"

namespace rdma_probe::fabric {

inline constexpr std::uint32_t no_rail = UINT32_MAX;

enum class Readiness : std::uint8_t { ready, down, no_address, unusable };

// A NIC that the user's settings allow.
struct Port {
  NicRef ref;
  const InventoryNic* entry = nullptr;
  std::uint32_t subnet = 0;      // equal for NICs on one subnet; 0 where there is none to go by
  std::uint32_t rail = no_rail;  // none for a port that takes no part
  std::uint32_t place = 0;       // in its rail, if it is live
  std::uint32_t peer_group = 0;  // if it is live
  double line_gbps = 0;          // 0 where the rate is not real
  Readiness readiness = Readiness::ready;
  Transport transport = Transport::rc;
  bool left_alone = false;    // the node has a class of NICs with more bandwidth, or one nearer its GPUs
  bool named_by_job = false;  // NCCL_IB_HCA has its whole name, so it is needed whatever its class
  bool odd = false;           // its rate, MTU or PCIe link is not the usual one, or less than the card can do
  bool arp_flux = false;      // another interface of its node answers ARP requests for its address

  const Nic& nic() const { return entry->nic; }
  bool live() const { return readiness == Readiness::ready && rail != no_rail; }
};

// One NIC on each node.
struct Rail {
  std::vector<PortId> ports;  // the live ones, leaf by leaf
  std::size_t unready_count = 0;
  double rate_gbps = 0;
  bool direct = false;  // one cable between two nodes
  bool needed = false;  // a job would use it; the others give warnings at most
};

// The NICs of one rail that should perform alike.
struct PeerGroup {
  PortId example = 0;
  std::uint32_t type = 0;  // equal for groups of one link type, model and line rate
  double line_gbps = 0;    // what its NICs should have trained at
  // For each property, a NIC that has the value of at least half of them, if there is such a value.
  const Nic* usual_rate = nullptr;
  const Nic* usual_mtu = nullptr;
  const Nic* usual_firmware = nullptr;
  const Nic* usual_pcie = nullptr;
};

struct Link {
  PortId server = 0;
  PortId client = 0;

  // The same for both directions.
  std::uint64_t key() const { return std::uint64_t{std::min(server, client)} << 32 | std::max(server, client); }
  PortId other(PortId port) const { return port == server ? client : server; }
};

// What a traffic pattern's results can show.
struct Coverage {
  bool several_peers = false;  // each NIC sends to and receives from more than one, so a small shortfall is its own
  bool across_rails = false;   // every NIC meets every NIC of its peer, and the paths are expected to differ
};

// What is cabled to what. It refers to the run's record, and does not change during a run.
struct Fabric {
  // Throws UsageError for a malformed device name.
  Fabric(const RunRecord& evidence, Coverage pattern_coverage);

  const RunRecord& run;
  const PlanSettings& settings;
  const std::vector<Inventory>& nodes;
  Coverage coverage;
  SwitchTree switches;
  bool tcp = false;
  std::vector<Port> ports;                    // sorted by NicRef
  std::vector<std::vector<PortId>> ports_of;  // per node
  std::vector<Rail> rails;
  std::vector<PeerGroup> peer_groups;
  std::vector<std::string> unknown_names;  // in `dev` and `netdev`, that match nothing

  bool single_node() const { return nodes.size() == 1; }
  // The user named the NICs, so none of them is taken for unused.
  bool named_by_user() const;
  node::AddressWishes wishes() const { return {settings.gid_index, settings.netdevs}; }
  // The cells of a matrix run one at a time.
  std::optional<std::uint32_t> max_concurrent() const { return coverage.across_rails ? 1 : settings.max_concurrent; }
  // Whether the run's transport can use a NIC of this kind.
  bool drives(NicKind kind) const;

  // no_port for a NIC that the settings do not allow.
  PortId id_of(NicRef ref) const;
  Link link_of(const Measurement& made) const { return {id_of(made.server), id_of(made.client)}; }
  std::uint32_t node_of(PortId port) const { return ports[port].ref.node; }
  SwitchId leaf_of(PortId port) const { return switches.leaf_of(ports[port].ref); }
  const Rail& rail_of(PortId port) const { return rails[ports[port].rail]; }
  const PeerGroup& peer_group_of(PortId port) const { return peer_groups[ports[port].peer_group]; }
  bool needed(PortId port) const { return ports[port].rail != no_rail && rail_of(port).needed; }
  bool on_one_rail(const Link& link) const { return ports[link.server].rail == ports[link.client].rail; }
  // Whether the port's line rate says what it should reach. TCP seldom fills a link, nor do verbs on the CPU, and a
  // PCIe link that cannot be seen may carry half of it.
  bool has_line_rate(PortId port) const {
    const Nic& nic = ports[port].nic();
    return !tcp && !nic.verbs_on_cpu() && !(nic.pci && nic.pci->links_hidden == true) &&
           peer_group_of(port).line_gbps > 0;
  }
  // Whether two NICs on different rails might reach each other.
  bool may_share_network(const Link& link) const;
  bool is_routed(const Rail& rail) const;
  // To the NIC half the rail away. Neighbours in a host list are mostly on one leaf, and cross no uplink.
  Link distant_link(PortId port) const;
  // Those of all the rail's NICs, each once.
  std::vector<Link> distant_links(const Rail& rail) const;
  Transport transport_of(PortId port) const { return ports[port].transport; }
  std::vector<SwitchId> uplinks_of(const Link& link) const;
  // "gpu01 mlx5_0".
  std::string label(PortId port) const;
};

// How the NIC differs from its counterparts: in its PCIe link, its rate or its MTU.
std::vector<Cause> oddities_of(const Fabric& fabric, PortId port);
// For each node, a number that is equal for those with the same models of GPU and of the NICs that a job uses.
std::vector<std::uint32_t> builds_of(const Fabric& fabric);
bool has_rdma(const Inventory& node);
// Whether two NICs sit in the same slot of their machines. Never true where that is unknown.
bool same_position(const Nic& left, const Nic& right);
// The PCI vendor and device; 0 where they are unknown.
std::uint32_t model_of(const Nic& nic);
// What the narrowest PCIe link above the NIC can carry; 0 where that is unknown.
double pcie_gbps(const Nic& nic);

}  // namespace rdma_probe::fabric
