#include "nodeconf/node_syntax.hpp"

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "base/text.hpp"
#include "nodeconf/configured_node.hpp"

namespace rdma_probe::nodeconf {
namespace {

struct NodeKey {
  std::string_view name;
  bool is_number = false;
  SlurmVersion since = {};
};

// clang-format off
constexpr NodeKey node_keys[] = {
  {"BcastAddr"}, {"Boards", true}, {"CoreSpecCount", true}, {"CoresPerSocket", true}, {"CpuBind"}, {"CPUs", true},
  {"CpuSpecList"}, {"Feature"}, {"Features"}, {"Gres"}, {"MemSpecLimit", true}, {"NodeAddr"}, {"NodeHostname"},
  {"Port"}, {"Procs", true}, {"RealMemory", true}, {"Reason"}, {"Sockets", true}, {"SocketsPerBoard", true}, {"State"},
  {"ThreadsPerCore", true}, {"TmpDisk", true}, {"TRESWeights"}, {"Weight", true},
  {"RestrictedCoresPerGPU", true, {24, 5}}, {"Topology", false, {25, 5}}, {"GresConf", false, {25, 11}},
  {"Parameters", false, {25, 11}}, {"SuspendTime", false, {26, 5}}};
// clang-format on
constexpr std::size_t max_listed_nodes = 262144;
constexpr SlurmVersion newest_known_slurm{26, 5};

const NodeKey* find_node_key(std::string_view name) {
  const auto* key = std::find_if(std::begin(node_keys), std::end(node_keys),
                                 [lower = to_lower(name)](const NodeKey& one) { return to_lower(one.name) == lower; });
  return key == std::end(node_keys) ? nullptr : key;
}

bool is_node_state(const std::string& state) {
  constexpr std::string_view whole[] = {"unknown", "down", "idle", "allocated", "error", "mixed", "future"};
  return std::find(std::begin(whole), std::end(whole), state) != std::end(whole) || state.starts_with("cloud") ||
         state.starts_with("drain") || state.starts_with("fail");
}

void check_node_keys(const SlurmLine& line, SlurmVersion version, ConfigCheck& check) {
  for (auto setting = line.settings.begin() + 1; setting != line.settings.end(); ++setting) {
    const NodeKey* key = find_node_key(setting->key);
    if (key == nullptr && version > newest_known_slurm) {
      check.note(line.place, "{} is not checked, since Slurm {} has no such key", setting->key,
                 newest_known_slurm.text());
    } else if (key == nullptr) {
      check.fault(line.place, "a node has no key {}, so Slurm would not start", setting->key);
    } else if (version < key->since) {
      check.fault(line.place, "{} came with Slurm {}, so {} would not start", key->name, key->since.text(),
                  version.text());
    } else if (key->is_number) {
      number_setting({{*setting}, line.place}, key->name);
    }
  }
  if (const auto state = line.find("State"); state && !is_node_state(to_lower(*state))) {
    check.fault(line.place, "State={} is no state of a node, so Slurm would not start; try UNKNOWN", *state);
  }
}

void check_node_addresses(const SlurmLine& line, std::size_t node_count, ConfigCheck& check) {
  for (const char* key : {"NodeAddr", "NodeHostname", "BcastAddr"}) {
    const std::size_t count = listed_names(line, key).size();
    if (count == 0) continue;
    if (node_count == 0) {
      check.fault(line.place, "NodeName=DEFAULT cannot have {}, so Slurm would not start", key);
    } else if (count != node_count && count != 1) {
      check.fault(line.place, "{} lists {} for {} nodes, so Slurm would not start", key, count, node_count);
    }
  }
}

void check_top_level_line(const SlurmLine& line, ConfigCheck& check) {
  const std::string& key = line.settings.front().key;
  if (find_node_key(key) != nullptr && !line.starts_with("SuspendTime")) {
    check.fault(line.place, "{} starts a line, so Slurm would not start; end the line before it with a backslash", key);
  } else if (line.settings.size() > 1) {
    check.fault(line.place, "{} needs a line of its own, so Slurm would not start", line.settings[1].key);
  }
}

}  // namespace

void check_node_syntax(const SlurmConfig& slurm_conf, SlurmVersion version, ConfigCheck& check) {
  std::map<std::string, const SlurmLine*> line_of_node;
  std::size_t listed = 0;
  for (const SlurmLine& line : slurm_conf.lines) {
    if (!line.describes_one_thing()) check_top_level_line(line, check);
    if (!line.starts_with("NodeName")) continue;
    check_node_keys(line, version, check);
    const std::string list = to_lower(line.settings.front().value);
    if (list == "all") check.fault(line.place, "no node can be named ALL, so Slurm would not start");
    const auto names = list == "default" ? std::vector<std::string>() : listed_names(line, "NodeName");
    listed += names.size();
    if (listed > max_listed_nodes)
      throw UsageError("{}: more nodes than the limit of {}", line.place, max_listed_nodes);
    check_node_addresses(line, names.size(), check);
    for (const std::string& name : names) {
      const auto [earlier, is_new] = line_of_node.try_emplace(name, &line);
      if (is_new) continue;
      check.fault(line.place, "{} is also listed at {}, so Slurm would not start", name, earlier->second->place);
      break;
    }
  }
}

}  // namespace rdma_probe::nodeconf
