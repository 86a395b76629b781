#pragma once

#include <vector>

#include "node/model.hpp"
#include "node/sysfs.hpp"

namespace rdma_probe::node {

// Every GPU on the PCI bus, with its place only.
std::vector<Gpu> find_gpus(const Path& sysroot, Problems& problems);
// Only those that the NVIDIA or AMD driver has, which spares a look at each of hundreds of PCI functions.
std::vector<Gpu> find_driven_gpus(const Path& sysroot, Problems& problems);
void sort_in_pci_order(std::vector<Gpu>& gpus);
// Whether there are some, and all are AMD's.
bool are_amds(const std::vector<Gpu>& gpus);

// Adds what the drivers say in procfs and sysfs: models, device files, MIG, partitions and XGMI links.
void ask_gpu_drivers(std::vector<Gpu>& gpus, const Path& sysroot, Problems& problems);
// The NUMA nodes that are really the memory of NVIDIA GPUs, as on POWER9 and Grace.
std::vector<int> gpu_memory_numa_nodes(const Path& sysroot);

}  // namespace rdma_probe::node
