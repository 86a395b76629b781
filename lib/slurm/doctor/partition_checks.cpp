// A node has one TCPX daemon, which takes memory on every GPU and serves one user at a time.

#include <algorithm>

#include "base/error.hpp"
#include "base/hostlist.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "doctor/checks.hpp"

namespace rdma_probe::doctor {
namespace {

using nodeconf::SlurmLine;

// Each with the settings of the PartitionName=DEFAULT lines above it.
std::vector<SlurmLine> partitions_of(const nodeconf::SlurmConfig& config) {
  std::vector<SlurmLine> partitions;
  std::vector<nodeconf::SlurmSetting> defaults;
  for (const SlurmLine& line : config.lines) {
    if (!line.starts_with("PartitionName")) continue;
    SlurmLine whole{defaults, line.place};
    whole.settings.insert(whole.settings.end(), line.settings.begin(), line.settings.end());
    if (to_lower(line.settings.front().value) == "default") {
      defaults = std::move(whole.settings);
    } else {
      partitions.push_back(std::move(whole));
    }
  }
  return partitions;
}

std::vector<std::string> nodes_in(const SlurmLine& line) {
  try {
    return expand_hostlist(line.find("Nodes").value_or(""));
  } catch (const UsageError&) {
    return {};
  }
}

// What a partition's Nodes= may call this node: its name, ALL, or a NodeSet that lists it.
std::vector<std::string> names_for(const std::string& node, const nodeconf::SlurmConfig& config) {
  std::vector<std::string> names = {node, "ALL"};
  for (const SlurmLine& line : config.lines) {
    if (!line.starts_with("NodeSet")) continue;
    const auto nodes = nodes_in(line);
    if (std::count(nodes.begin(), nodes.end(), node) > 0) names.push_back(line.settings.front().value);
  }
  return names;
}

bool gives_whole_nodes(const SlurmLine& partition) {
  const auto is = [&](const char* key, const char* value) {
    return to_lower(partition.find(key).value_or("")) == value;
  };
  return is("OverSubscribe", "exclusive") || is("Shared", "exclusive") || is("Exclusive", "node") ||
         is("Exclusive", "topo") || is("ExclusiveTopo", "yes");
}

}  // namespace

void check_whole_nodes(const nodeconf::SlurmConfig& config, CheckLines& seen) {
  if (config.value("SelectType") == "select/linear") return;
  const auto names = names_for(environment_value("SLURMD_NODENAME").value_or(local_host_name()), config);
  const auto lacks_this_node = [&](const SlurmLine& partition) {
    const auto nodes = nodes_in(partition);
    return std::find_first_of(nodes.begin(), nodes.end(), names.begin(), names.end()) == nodes.end();
  };
  std::vector<SlurmLine> partitions = partitions_of(config);
  // Where none names this host, as on a login node, any of them may hold the A3 nodes.
  if (!std::all_of(partitions.begin(), partitions.end(), lacks_this_node)) std::erase_if(partitions, lacks_this_node);
  for (const SlurmLine& partition : partitions) {
    if (gives_whole_nodes(partition)) continue;
    seen.push_back({CheckStatus::warning,
                    fmt::format("jobs of partition {} can share an A3 node, and then may have to run without TCPX",
                                partition.find("PartitionName").value_or("")),
                    fmt::format("add OverSubscribe=EXCLUSIVE at {}", partition.place)});
  }
}

}  // namespace rdma_probe::doctor
