#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/nic.hpp"

namespace rdma_probe::inline model {

// What an RDMA device says it can do.
struct NicAbilities {
  bool write = true;
  bool read = true;
  bool atomic = true;
  std::optional<std::uint64_t> max_send_bytes;
  std::optional<std::uint64_t> max_rdma_bytes;
  RDMA_PROBE_FIELDS(write, read, atomic, max_send_bytes, max_rdma_bytes)
};

struct InventoryNic {
  Nic nic;
  std::optional<PciDistance> gpu_distance;  // to the node's nearest GPU, where it has any
  NicAbilities abilities;
  std::optional<std::string> unusable;  // why the agent cannot open it, and the remedy
  RDMA_PROBE_FIELDS(nic, gpu_distance, abilities, unusable)
};

struct InventoryGpu {
  std::string pci;
  std::vector<std::string> nics;  // the names of its nearest RDMA devices
  RDMA_PROBE_FIELDS(pci, nics)
};

// Why a node takes no part.
struct Absence {
  std::string code;  // "no-agent", "no-plugin", "agent-lost", "agent-failed", "version-mismatch"
  std::string reason;
  RDMA_PROBE_FIELDS(code, reason)
};

// What one agent tells the coordinator about its node.
struct Inventory {
  std::string name;
  std::string machine_id;
  std::vector<std::string> switches;  // from SLURM_TOPOLOGY_ADDR, top first, without the node
  std::uint32_t cores = 1;            // that the step owns
  std::vector<InventoryNic> nics;     // every RDMA port, down ones too, then every plain interface but loopback
  std::optional<Absence> absence;
  std::vector<InventoryGpu> gpus;  // in PCI order
  RDMA_PROBE_FIELDS(name, machine_id, switches, cores, nics, absence, gpus)
};

}  // namespace rdma_probe::inline model
