#include "nodeconf/cpu_shape.hpp"

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "base/text.hpp"

namespace rdma_probe::nodeconf {
namespace {

SocketKind usable_socket_kind(const node::Cpus& cpus, SocketKind wanted) {
  const auto all_have = [&](std::optional<int> node::Core::*field) {
    return std::all_of(cpus.cores.begin(), cpus.cores.end(),
                       [&](const node::Core& core) { return (core.*field).has_value(); });
  };
  if (wanted == SocketKind::l3_cache && !all_have(&node::Core::l3_cache)) {
    throw UsageError("l3cache_as_socket cannot be used: the topology shows cores without an L3 cache");
  }
  // slurmd counts the level that NUMA nodes hang from, which includes a package without memory.
  return wanted == SocketKind::numa_node && !all_have(&node::Core::numa_domain) ? SocketKind::package : wanted;
}

}  // namespace

bool SlurmRules::take_parameter(std::string_view word) {
  const std::string name = to_lower(word);
  if (name == "l3cache_as_socket") {
    socket = SocketKind::l3_cache;
  } else if (name == "numa_node_as_socket") {
    if (socket != SocketKind::l3_cache) socket = SocketKind::numa_node;
  } else if (name == "allow_ecores") {
    allow_ecores = true;
  } else {
    return false;
  }
  return true;
}

CpuShape cpu_shape(const node::Cpus& cpus, const SlurmRules& rules) {
  if (cpus.cores.empty()) throw UsageError("the topology has no cores");
  const SocketKind kind = usable_socket_kind(cpus, rules.socket);
  const bool drops_ecores = !rules.allow_ecores && rules.assumed_version() >= SlurmVersion{23, 2};
  CpuShape shape;
  std::map<std::optional<int>, int> sockets;
  for (const node::Core& core : cpus.cores) {
    std::optional<int>& socket = shape.socket_of_core.emplace_back();
    if (core.efficiency && drops_ecores) continue;
    const auto key = kind == SocketKind::package    ? core.package
                     : kind == SocketKind::l3_cache ? core.l3_cache
                                                    : core.numa_domain;
    socket = sockets.try_emplace(key, static_cast<int>(sockets.size())).first->second;
    shape.threads += core.threads;
    ++shape.cores;
  }
  if (shape.cores == 0)
    throw UsageError("the topology has only E-cores, which Slurm does not count without allow_ecores");
  shape.sockets = static_cast<int>(sockets.size());
  shape.boards = cpus.boards > 0 && shape.sockets % cpus.boards == 0 ? cpus.boards : 1;
  shape.cores_per_socket = shape.cores / shape.sockets;
  shape.threads_per_core = shape.threads / shape.cores;
  return shape;
}

}  // namespace rdma_probe::nodeconf
