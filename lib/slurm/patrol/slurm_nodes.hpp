#pragma once

#include <chrono>
#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace rdma_probe::patrol {

using Nodes = std::vector<std::string>;

struct Partition {
  std::string name;
  bool is_up = false;
  bool forces_sharing = false;  // OverSubscribe=FORCE, which beats a job's --exclusive
  std::size_t least_job_nodes = 1;
  std::size_t most_job_nodes = SIZE_MAX;
  std::chrono::minutes longest_job = std::chrono::minutes::max();
  auto operator<=>(const Partition&) const = default;
};

// Nodes are compared only with those of their kind, since others may be built otherwise or be on another fabric.
struct NodeKind {
  Partition partition;  // the largest of the node's that are up
  std::string cpus;
  std::string gres;
  auto operator<=>(const NodeKind&) const = default;

  // All its GPUs, as --gres asks for them. Empty if it has none.
  std::string gpus() const;
};

struct SlurmNode {
  std::set<std::string> state;  // "idle", "drain", "planned": the base state and every flag that says something of use
  std::optional<std::string> reason;  // only while it is out of service
  NodeKind kind;

  // A job could start on it now.
  bool is_free() const { return is("idle") || is("idle+planned"); }
  // It will be, once its last job's epilog has ended.
  bool is_nearly_free() const { return is("idle+completing") || is("idle+completing+planned"); }
  // It would be free, but for its drain.
  bool is_drained() const { return is("idle+drain") || is("idle+drain+planned"); }
  bool is(std::string_view whole_state) const;
};
using SlurmNodes = std::map<std::string, SlurmNode>;

SlurmNodes list_slurm_nodes(const std::optional<std::string>& partitions = std::nullopt);
void drain_node(const std::string& node, const std::string& reason);
void undrain_nodes(const Nodes& nodes);

}  // namespace rdma_probe::patrol
