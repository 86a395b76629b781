#include "nodeconf/lines.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "nodeconf/features.hpp"
#include "nodeconf/gres.hpp"

namespace rdma_probe::nodeconf {
namespace {

using Notes = std::vector<std::string>;

void explain_shape(const node::NodeModel& model, const SlurmRules& rules, const CpuShape& shape, Notes& notes) {
  const auto& cores = model.cpus.cores;
  const auto ecores = std::count_if(cores.begin(), cores.end(), [](const node::Core& core) { return core.efficiency; });
  if (ecores > 0 && !rules.allow_ecores) {
    const bool dropped = shape.cores < static_cast<int>(cores.size());
    notes.push_back(fmt::format(
        "Slurm {}{} {}", rules.assumed_version().text(), rules.version ? "" : " (assumed; see --slurm-version)",
        dropped ? fmt::format("leaves out the {} E-cores, unless SlurmdParameters has allow_ecores", ecores)
                : fmt::format("counts the {} E-cores; from 23.02 it does not by default", ecores)));
  }
  if (shape.product() != shape.threads) {
    notes.push_back(
        fmt::format("Slurm needs equal sockets and cores, and these differ (hybrid cores or offline CPUs), so {} of {} "
                    "threads are counted",
                    shape.product(), shape.threads));
  }
  const auto require = [&notes](const char* parameter) {
    notes.push_back(fmt::format("slurm.conf must also have SlurmdParameters={}", parameter));
  };
  if (rules.socket == SocketKind::l3_cache) require("l3cache_as_socket");
  if (rules.socket == SocketKind::numa_node) require("numa_node_as_socket");
  if (rules.allow_ecores && ecores > 0 && rules.assumed_version() >= SlurmVersion{23, 2}) require("allow_ecores");
}

std::uint64_t real_memory_mib(const node::NodeModel& model, const MemoryReserve& reserve) {
  if (!model.memory_bytes)
    throw UsageError("the machine's memory size is unknown: neither hwloc nor proc/meminfo gives it");
  const std::uint64_t total_mib = *model.memory_bytes >> 20;
  const auto left_mib =
      reserve.bytes ? (*model.memory_bytes - std::min(*reserve.bytes, *model.memory_bytes)) >> 20
                    : static_cast<std::uint64_t>(static_cast<double>(total_mib) * (100 - reserve.percent) / 100);
  if (left_mib == 0) throw UsageError("the memory reserve leaves nothing of {} MiB; give a smaller one", total_mib);
  return left_mib;
}

// A capture does not say whose memory a NUMA node without CPUs is.
void explain_memory(const node::NodeModel& model, Notes& notes) {
  std::uint64_t gpu_mib = 0;
  std::uint64_t doubtful_mib = 0;
  for (const node::NumaNode& numa : model.numa_nodes) {
    if (model.from_xml && numa.cpus.empty()) (numa.gpu_memory ? gpu_mib : doubtful_mib) += numa.memory_bytes >> 20;
  }
  if (gpu_mib > 0) {
    notes.push_back(fmt::format(
        "RealMemory leaves out {} MiB in NUMA nodes without CPUs, which are taken to be GPU memory", gpu_mib));
  }
  if (doubtful_mib > 0) {
    notes.push_back(fmt::format(
        "RealMemory counts {} MiB in NUMA nodes without CPUs; if that is GPU memory, add it to --memory-reserve",
        doubtful_mib));
  }
}

void add_hardware(const node::NodeModel& model, const NodeOptions& options, SlurmLine& line, Notes& notes) {
  const CpuShape shape = cpu_shape(model.cpus, options.rules);
  explain_shape(model, options.rules, shape, notes);
  // Without hyperthreads a CPU is a core. The true ThreadsPerCore stays, so that Slurm binds tasks to whole cores.
  line.add("CPUs", std::to_string(options.hyperthreads ? shape.product() : shape.sockets * shape.cores_per_socket));
  line.add("Boards", std::to_string(shape.boards));
  line.add("SocketsPerBoard", std::to_string(shape.sockets / shape.boards));
  line.add("CoresPerSocket", std::to_string(shape.cores_per_socket));
  line.add("ThreadsPerCore", std::to_string(shape.threads_per_core));
  line.add("RealMemory", std::to_string(real_memory_mib(model, options.reserve)));
  explain_memory(model, notes);
  const std::string gres = gres_list(offered_gpus(model, options.gpu_types, notes));
  if (!gres.empty()) line.add("Gres", gres);
  if (model.cpus.model.empty()) notes.emplace_back("the CPU model is unknown, so no feature names it");
  const auto features = node_features(model);
  if (!features.empty()) line.add("Feature", join(features, ","));
}

}  // namespace

MemoryReserve parse_memory_reserve(std::string_view text) {
  text = trim(text);
  if (!text.ends_with('%')) {
    const bool bare = parse_number<double>(text).has_value();
    return {.bytes = parse_size_bytes(std::string(text) + (bare ? "M" : ""))};
  }
  const auto percent = parse_number<double>(trim(text.substr(0, text.size() - 1)));
  if (!percent || *percent < 0 || *percent >= 100)
    throw UsageError("'{}' is not a percentage from 0 to below 100", text);
  return {.percent = *percent};
}

NodeLines slurm_conf_lines(const node::NodeModel& model, const NodeOptions& options) {
  NodeLines result;
  SlurmLine line;
  line.add("NodeName", options.name);
  if (options.address) line.add("NodeAddr", *options.address);
  add_hardware(model, options, line, result.notes);
  line.add("State", "UNKNOWN");
  result.text = line.text() + "\n";
  return result;
}

NodeLines dynamic_node_lines(const node::NodeModel& model, const NodeOptions& options) {
  NodeLines result;
  SlurmLine line;
  add_hardware(model, options, line, result.notes);
  result.text = line.text() + "\n";
  return result;
}

NodeLines gres_conf_lines(const node::NodeModel& model, const NodeOptions& options) {
  NodeLines result;
  const CpuShape shape = cpu_shape(model.cpus, options.rules);
  const auto gpus = offered_gpus(model, options.gpu_types, result.notes);
  for (SlurmLine& line : gpu_lines(gpus, shape, options.rules, result.notes)) {
    line.settings.insert(line.settings.begin(), {"NodeName", options.name});
    result.text += line.text() + "\n";
  }
  if (gpus.empty()) result.notes.emplace_back("this node has no GPU, so it needs no line in gres.conf");
  return result;
}

}  // namespace rdma_probe::nodeconf
