#pragma once

#include "model/nic.hpp"
#include "node/sysfs.hpp"

namespace rdma_probe::node {

// Adds the links from a function up to its root port. A virtual function gets its parent's.
void read_pcie_links(const SysfsFolder& folder, PciFunction& function);
// Adds what can slow or stop traffic between a NIC and a GPU: the IOMMU's mode, and for root the switches' ACS bits.
void read_pcie_isolation(const Path& folder, PciFunction& function);

}  // namespace rdma_probe::node
