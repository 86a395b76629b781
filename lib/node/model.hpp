#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/nic.hpp"

namespace rdma_probe::node {

// Packages, caches and NUMA domains are numbered from 0 in topology order, as Slurm numbers them.
struct Core {
  int threads = 1;  // that are online
  int package = 0;
  std::optional<int> l3_cache;
  std::optional<int> numa_domain;  // NUMA nodes that have the same CPUs are one domain
  bool efficiency = false;         // an Intel E-core beside P-cores
  RDMA_PROBE_FIELDS(threads, package, l3_cache, numa_domain, efficiency)
};

struct Cpus {
  std::string model;  // as the machine spells it; empty where it does not say
  int boards = 1;
  std::vector<Core> cores;  // by logical index
  RDMA_PROBE_FIELDS(model, boards, cores)
};

struct NumaNode {
  int index = 0;  // the kernel's number
  std::uint64_t memory_bytes = 0;
  std::string cpus;  // the kernel's CPU numbers: "0-15,128-143"
  std::optional<int> package;
  bool gpu_memory = false;
  RDMA_PROBE_FIELDS(index, memory_bytes, cpus, package, gpu_memory)
};

enum class GpuVendor : std::uint8_t { nvidia, amd };
RDMA_PROBE_ENUM_NAMES(GpuVendor, "nvidia", "amd")

// One GPU, or one partition of a partitioned AMD GPU.
struct Gpu {
  PciFunction pci;
  GpuVendor vendor = GpuVendor::nvidia;
  std::string model;        // the driver's name for it; empty where that is unknown
  std::string device_file;  // /dev/nvidia3 or /dev/dri/renderD129; empty where no driver says
  std::string unavailable;  // why jobs cannot use it: another driver has it, or its driver excludes it
  std::optional<int> partition;
  std::optional<int> mig_instances;  // present when it is divided by MIG
  std::optional<int> numa_node;
  std::optional<int> package;
  std::vector<int> cores;  // logical indexes of the cores near it
  std::vector<int> links;  // direct NVLink or XGMI links to each GPU of the node; empty where unknown
  RDMA_PROBE_FIELDS(pci, vendor, model, device_file, unavailable, partition, mig_instances, numa_node, package, cores,
                    links)
};

struct NodeModel {
  std::string machine_id;  // empty where there is none
  Cpus cpus;
  std::optional<std::uint64_t> memory_bytes;  // the host's, without GPU memory that appears as NUMA nodes
  std::vector<NumaNode> numa_nodes;
  std::vector<Gpu> gpus;        // in PCI order
  std::vector<Nic> nics;        // every RDMA port, down ones too, in natural order of name and port
  std::vector<Nic> interfaces;  // every plain interface but loopback
  // Files of NICs that could not be read or made no sense, a sentence each. What they would have told is absent.
  std::vector<std::string> unreadable;
  bool from_xml = false;  // a capture, which does not hold everything that drivers know
  RDMA_PROBE_FIELDS(machine_id, cpus, memory_bytes, numa_nodes, gpus, nics, interfaces, unreadable, from_xml)
};

}  // namespace rdma_probe::node
