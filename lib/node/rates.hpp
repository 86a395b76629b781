#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/inventory.hpp"

namespace rdma_probe::node {

// The most payload that the NIC can move one way, from host memory: the least of what its link and each PCIe link up to
// the CPU carry after encoding and headers. Absent where the device has no real rate.
std::optional<double> line_rate_gbps(const Nic& nic);
// The link's part of that alone, at the port's MTU, or at the largest where that is unknown.
std::optional<double> link_payload_gbps(const Nic& nic);
double pcie_payload_gbps(const PcieLink& link);
// How many queue pairs it takes to load every member of a bond; 1 for any other port.
std::uint32_t queue_pairs_to_fill(const Nic& nic);

// The lower speed with the lower width.
PcieLink common_pcie_link(const PcieLink& left, const PcieLink& right);
// Of the function's own link and the uplinks above it, the one that carries least.
std::optional<PcieLink> narrowest_pcie_link(const PciFunction& pci);
// Whether the function's own link trained slower or narrower than the card can do.
bool pcie_degraded(const PciFunction& pci);
// The first uplink that trained slower or narrower than both of its ends can do. It points into `pci`.
const PcieUplink* degraded_uplink(const PciFunction& pci);
inline bool pcie_path_degraded(const PciFunction& pci) { return pcie_degraded(pci) || degraded_uplink(pci) != nullptr; }
// "the PCIe link of switch 0000:01:00.0 is 32 GT/s x8, not 32 GT/s x16".
std::string describe_degraded_uplink(const PcieUplink& uplink);
// The same for a link of a GPU that lost lanes. An idle GPU lowers its speed to save power, so that says nothing.
std::optional<std::string> narrow_gpu_link(const PciFunction& gpu);
std::vector<std::string> narrow_gpu_links(const Inventory& node);
// For each of the node's NICs, the first of those that it would slow down by running beside them, or else itself. They
// share a PCIe link that cannot carry all of them at once.
std::vector<std::uint32_t> pcie_sharing_groups(const Inventory& node);
// "16 GT/s x8".
std::string describe_pcie_link(const PcieLink& link);

}  // namespace rdma_probe::node
