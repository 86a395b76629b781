#pragma once

#include <optional>
#include <string>

#include "model/nic.hpp"

namespace rdma_probe::node {

// The most payload that the NIC can move one way: the lower of what its link and its PCIe link carry after encoding
// and headers. Absent where the device has no real rate.
std::optional<double> line_rate_gbps(const Nic& nic);
// The link's part of that alone, at the port's MTU, or at the largest where that is unknown.
std::optional<double> link_payload_gbps(const Nic& nic);
double pcie_payload_gbps(const PcieLink& link);

// Whether the link trained slower or narrower than the card can do.
bool pcie_degraded(const PciFunction& pci);
// "16 GT/s x8".
std::string describe_pcie_link(const PcieLink& link);

}  // namespace rdma_probe::node
