#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "node/model.hpp"
#include "nodeconf/slurm_version.hpp"

namespace rdma_probe::nodeconf {

enum class SocketKind : std::uint8_t { package, l3_cache, numa_node };

// What decides how slurmd counts a machine's CPUs.
struct SlurmRules {
  std::optional<SlurmVersion> version;
  SocketKind socket = SocketKind::package;
  bool allow_ecores = false;

  SlurmVersion assumed_version() const { return version.value_or(built_slurm_version()); }
  // Takes one word of SlurmdParameters; false for one that has no bearing here.
  bool take_parameter(std::string_view word);
};

// The machine as slurmd sees it: quotients are rounded down, so `threads` can be more than the product.
struct CpuShape {
  int threads = 0;
  int cores = 0;
  int boards = 1;
  int sockets = 0;
  int cores_per_socket = 0;
  int threads_per_core = 0;
  std::vector<std::optional<int>> socket_of_core;  // for each of the model's cores; absent for one that Slurm drops

  int product() const { return sockets * cores_per_socket * threads_per_core; }
};

// Throws UsageError when the machine has no cores, or lacks what `rules` count as sockets.
CpuShape cpu_shape(const node::Cpus& cpus, const SlurmRules& rules);

}  // namespace rdma_probe::nodeconf
