#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/boxed.hpp"

namespace rdma_probe {
inline namespace model {

constexpr std::uint16_t pci_vendor_amazon = 0x1d0f;
constexpr std::uint16_t pci_vendor_amd_graphics = 0x1002;
constexpr std::uint16_t pci_vendor_cray = 0x17db;
constexpr std::uint16_t pci_vendor_intel = 0x8086;
constexpr std::uint16_t pci_vendor_mellanox = 0x15b3;
constexpr std::uint16_t pci_vendor_nvidia = 0x10de;

struct PcieLink {
  double speed_gtps = 0;
  int width = 0;
  RDMA_PROBE_FIELDS(speed_gtps, width)
};

// The link from a PCIe switch towards the CPU, which everything below that switch shares.
struct PcieUplink {
  std::string bridge;                // the switch's upstream port
  PcieLink link;                     // as trained
  std::optional<PcieLink> max_link;  // what both of its ends can do
  RDMA_PROBE_FIELDS(bridge, link, max_link)
};

struct PciFunction {
  std::string address;  // 0000:06:00.0
  std::uint16_t vendor_id = 0;
  std::uint16_t device_id = 0;
  std::string host_bridge;                       // 0000:00
  std::vector<std::string> bridges;              // the PCI-to-PCI bridges above it, root port first
  std::optional<PcieLink> link;                  // as trained
  std::optional<PcieLink> max_link;              // what the card can do
  std::optional<PcieLink> slot_link;             // what the port above the card can do
  std::vector<PcieUplink> uplinks;               // from the root port down, without those that a hypervisor made up
  std::optional<std::string> physical_function;  // of a virtual function, which shares its link and cable
  std::optional<std::string> iommu;              // "off", "passthrough" or "translating"
  std::optional<bool> acs_redirects;  // a switch above sends peer-to-peer traffic through the CPU; only root can tell
  std::optional<bool> links_hidden;   // as in a virtual machine: a link that does not show may be the narrowest
  RDMA_PROBE_FIELDS(address, vendor_id, device_id, host_bridge, bridges, link, max_link, slot_link, uplinks,
                    physical_function, iommu, acs_redirects, links_hidden)

  // The function that has the link and the cable: itself, or a virtual function's parent.
  const std::string& physical_address() const { return physical_function ? *physical_function : address; }
  std::uint32_t model_id() const { return std::uint32_t{vendor_id} << 16 | device_id; }
};

// `ethernet` is a plain network interface, which only TCP can use. `other` is an RDMA device of a kind that no
// transport here drives.
enum class NicKind : std::uint8_t { infiniband, roce, iwarp, efa, ethernet, other };
RDMA_PROBE_ENUM_NAMES(NicKind, "infiniband", "roce", "iwarp", "efa", "ethernet", "other")

enum class AddressType : std::uint8_t { infiniband, roce_v1, roce_v2, efa, ip };
RDMA_PROBE_ENUM_NAMES(AddressType, "infiniband", "roce-v1", "roce-v2", "efa", "ip")

// A used slot of the GID table, or an IP address of a plain or iWARP interface.
struct NicAddress {
  AddressType type = AddressType::ip;
  std::string text;  // 192.0.2.10 for an IPv4-mapped GID, otherwise the short IPv6 form
  std::optional<int> gid_index;
  std::optional<int> prefix_length;  // of the interface's subnet; 64 on InfiniBand
  std::string netdev;
  bool overlay = false;  // the interface is a tunnel, whose header the NIC does not put on RDMA packets
  RDMA_PROBE_FIELDS(type, text, gid_index, prefix_length, netdev, overlay)
};

// A used slot of an InfiniBand port's partition table.
struct PartitionKey {
  int index = 0;
  std::uint16_t key = 0;  // with the membership bit
  RDMA_PROBE_FIELDS(index, key)

  std::uint16_t partition() const { return key & 0x7fff; }
  bool full_member() const { return (key & 0x8000) != 0; }
};

struct BondMember {
  std::string netdev;
  bool up = false;                  // it has a link, and the bond can use it
  std::optional<double> rate_gbps;  // absent without a link
  RDMA_PROBE_FIELDS(netdev, up, rate_gbps)
};

// The ports of one card that act as one RDMA port. Each queue pair uses a single member.
struct Bond {
  std::string netdev;
  std::string mode;  // "802.3ad", "active-backup", "balance-xor"
  std::vector<BondMember> members;
  RDMA_PROBE_FIELDS(netdev, mode, members)

  bool spreads_traffic() const { return mode != "active-backup"; }
};

// What names a card in a ticket, beside its firmware and PCI address.
struct CardIdentity {
  std::optional<std::string> model;
  std::optional<std::string> board_id;
  std::optional<std::string> guid;
  std::optional<std::string> mac;
  std::optional<std::string> slot;
  std::optional<std::string> part_number;  // this and the serial number only root can read
  std::optional<std::string> serial;
  RDMA_PROBE_FIELDS(model, board_id, guid, mac, slot, part_number, serial)
};

// One port of an RDMA device, or one plain interface.
struct Nic {
  std::string name;  // mlx5_0, or eth1
  int port = 1;
  NicKind kind = NicKind::other;
  std::string state;                // "active", "down", "init", "armed"; "unknown" where the source does not say
  std::optional<double> rate_gbps;  // absent where the device has no real one (Soft-RoCE, veth, virtio)
  std::optional<int> mtu_bytes;     // the RDMA MTU, or an interface's IP MTU
  std::string firmware;
  std::string netdev;
  std::optional<int> lid;
  std::optional<int> traffic_class;  // the port's own setting, where the driver has one
  std::vector<NicAddress> addresses;
  std::optional<PciFunction> pci;
  std::optional<int> numa_node;
  std::optional<int> package;
  std::string lanes;                  // "4X HDR", on InfiniBand
  bool software = false;              // Soft-RoCE or Soft-iWARP: the CPU does the work
  std::optional<std::string> driver;  // of its PCI function: mlx5_core, bnxt_en
  Boxed<CardIdentity> card;
  Boxed<Bond> bond;  // `rate_gbps` is then that of the members in use, together
  std::vector<PartitionKey> partition_keys;
  std::optional<std::string> management_only;  // why it is no part of the fabric: "it manages the NVSwitches"
  std::optional<int> job_gid_index;            // the GID that NCCL's settings on its node choose
  std::optional<bool> unused;      // of a disabled RoCE port: it is a multi-plane card's, and leads to no plane
  Boxed<PciFunction> data_direct;  // the card's second PCI function, through which it reaches a GPU
  RDMA_PROBE_FIELDS(name, port, kind, state, rate_gbps, mtu_bytes, firmware, netdev, lid, traffic_class, addresses, pci,
                    numa_node, package, lanes, software, driver, card, bond, partition_keys, management_only,
                    job_gid_index, unused, data_direct)

  bool active() const { return state == "active"; }
  bool is_rdma() const { return kind != NicKind::ethernet; }
  bool is_rdma_on_ethernet() const { return kind == NicKind::roce || kind == NicKind::iwarp; }
  // Omni-Path and True Scale run verbs on the CPU, well under the rate that their own libraries reach.
  bool verbs_on_cpu() const { return software || driver == "hfi1" || driver == "ib_qib"; }
  // Slingshot is a fabric, although it has no verbs device.
  bool is_slingshot() const { return !is_rdma() && pci && pci->vendor_id == pci_vendor_cray; }
};

// How far apart two PCI devices are, nearest first.
enum class PciDistance : std::uint8_t { pcie_switch, host_bridge, numa, package, remote };
RDMA_PROBE_ENUM_NAMES(PciDistance, "switch", "host-bridge", "numa", "package", "remote")

}  // namespace model
}  // namespace rdma_probe
