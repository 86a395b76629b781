#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/fields.hpp"

namespace rdma_probe::inline model {

constexpr std::uint16_t pci_vendor_amazon = 0x1d0f;
constexpr std::uint16_t pci_vendor_amd_graphics = 0x1002;
constexpr std::uint16_t pci_vendor_cray = 0x17db;
constexpr std::uint16_t pci_vendor_nvidia = 0x10de;

struct PcieLink {
  double speed_gtps = 0;
  int width = 0;
  RDMA_PROBE_FIELDS(speed_gtps, width)
};

struct PciFunction {
  std::string address;  // 0000:06:00.0
  std::uint16_t vendor_id = 0;
  std::uint16_t device_id = 0;
  std::string host_bridge;           // 0000:00
  std::vector<std::string> bridges;  // the PCI-to-PCI bridges above it, root port first
  std::optional<PcieLink> link;      // as trained
  std::optional<PcieLink> max_link;  // what the card can do
  RDMA_PROBE_FIELDS(address, vendor_id, device_id, host_bridge, bridges, link, max_link)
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
  RDMA_PROBE_FIELDS(type, text, gid_index, prefix_length, netdev)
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
  std::string lanes;      // "4X HDR", on InfiniBand
  bool software = false;  // Soft-RoCE or Soft-iWARP: the CPU does the work
  RDMA_PROBE_FIELDS(name, port, kind, state, rate_gbps, mtu_bytes, firmware, netdev, lid, traffic_class, addresses, pci,
                    numa_node, package, lanes, software)

  bool active() const { return state == "active"; }
  bool is_rdma() const { return kind != NicKind::ethernet; }
  // Slingshot is a fabric, although it has no verbs device.
  bool is_slingshot() const { return !is_rdma() && pci && pci->vendor_id == pci_vendor_cray; }
};

// How far apart two PCI devices are, nearest first.
enum class PciDistance : std::uint8_t { pcie_switch, host_bridge, numa, package, remote };
RDMA_PROBE_ENUM_NAMES(PciDistance, "switch", "host-bridge", "numa", "package", "remote")

}  // namespace rdma_probe::inline model
