#pragma once

#include <optional>
#include <string_view>

#include "node/model.hpp"
#include "node/sysfs.hpp"

namespace rdma_probe::node {

// Where sysfs keeps a PCI function, and what its path says about the tree above it.
struct PciPlace {
  Path folder;
  PciFunction function;     // the address, host bridge and bridges only
  bool behind_bus = false;  // the device is on a bus of its own below the function, as virtio's are
};

// From an entry of sys/class/*, also in a copy of sysfs whose links became plain folders.
std::optional<PciPlace> pci_place_of_class_device(const Path& entry, const Path& sysroot);
PciPlace pci_place_of_address(const std::string& address, const Path& sysroot);

// Adds the vendor and device ids, and gives the NUMA node.
std::optional<int> read_pci_identity(const SysfsFolder& folder, PciFunction& function);

// The vendor, if a device of this class is a GPU that computes, rather than a management display chip or a switch.
std::optional<GpuVendor> compute_gpu_vendor(unsigned pci_class, const PciFunction& function);

}  // namespace rdma_probe::node
