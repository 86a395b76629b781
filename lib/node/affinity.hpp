#pragma once

#include <optional>
#include <string>
#include <vector>

#include "node/model.hpp"

namespace rdma_probe::node {

// Whether the card's Data Direct function shares a PCIe switch with the GPU. Its distance is then that function's.
bool reaches_by_data_direct(const Gpu& gpu, const Nic& nic);
PciDistance pci_distance(const Gpu& gpu, const Nic& nic);
// Absent without GPUs, or for a NIC that is not on PCI.
std::optional<PciDistance> nearest_gpu_distance(const std::vector<Gpu>& gpus, const Nic& nic);

struct GpuAffinity {
  std::string pci;
  std::vector<std::string> nics;        // its share of `nearest`
  std::optional<PciDistance> distance;  // absent where the node has no NIC
  std::vector<std::string> nearest;     // every NIC that is as near as any
  RDMA_PROBE_FIELDS(pci, nics, distance, nearest)
};

// One entry per device that can carry a GPU's traffic: RDMA and Slingshot devices, or on a node with neither, the
// interfaces that share a PCIe switch with a GPU. They point into `model`.
std::vector<const Nic*> fabric_devices(const NodeModel& model);
// One entry for each of `model.gpus`. GPUs that have the same nearest NICs share them out evenly.
std::vector<GpuAffinity> gpu_affinity(const NodeModel& model);

}  // namespace rdma_probe::node
