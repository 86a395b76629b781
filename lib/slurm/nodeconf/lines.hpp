#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "node/model.hpp"
#include "nodeconf/cpu_shape.hpp"
#include "nodeconf/slurm_config.hpp"

namespace rdma_probe::nodeconf {

// Memory kept back for the system: `bytes` if given, else `percent`.
struct MemoryReserve {
  double percent = 5;
  std::optional<std::uint64_t> bytes;
};
// "5%", or a size such as "8G"; a bare number is MiB, as in slurm.conf. Throws UsageError.
MemoryReserve parse_memory_reserve(std::string_view text);

struct NodeOptions {
  std::string name;
  std::optional<std::string> address;
  bool hyperthreads = true;
  bool gpu_types = false;
  MemoryReserve reserve;
  SlurmRules rules;
};

struct NodeLines {
  std::string text;                // whole lines, each with its line end
  std::vector<std::string> notes;  // assumptions and reminders, for stderr
};

// These are pure. They throw Error where a line would be a guess: no cores, no memory, a GPU without its driver.
NodeLines slurm_conf_lines(const node::NodeModel& model, const NodeOptions& options);
// Empty on a node without GPUs.
NodeLines gres_conf_lines(const node::NodeModel& model, const NodeOptions& options);
// What `slurmd -Z --conf` takes.
NodeLines dynamic_node_lines(const node::NodeModel& model, const NodeOptions& options);

}  // namespace rdma_probe::nodeconf
