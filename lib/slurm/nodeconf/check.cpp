#include "nodeconf/check.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "nodeconf/gres_check.hpp"
#include "nodeconf/node_syntax.hpp"

namespace rdma_probe::nodeconf {
namespace {

std::vector<std::string> lower_words(const std::optional<std::string>& list) {
  return split(to_lower(list.value_or("")), ",");
}

bool has_word(const std::vector<std::string>& words, std::string_view word) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

void check_cpus(const SlurmLine& line, const CpuShape& actual, std::vector<std::string>& shortages,
                ConfigCheck& check) {
  const ConfiguredCpus wanted = configured_cpus(line);
  if (wanted.cpus_were_reset) {
    check.note(line.place, "CPUs is not the number of sockets, cores or threads, so Slurm uses {}", wanted.cpus);
  }
  const auto wanted_text =
      fmt::format("{} x {} x {}", wanted.sockets, wanted.cores_per_socket, wanted.threads_per_core);
  const auto actual_text =
      fmt::format("{} x {} x {}", actual.sockets, actual.cores_per_socket, actual.threads_per_core);
  if (wanted.cpus > static_cast<std::uint64_t>(actual.threads)) {
    shortages.push_back(
        fmt::format("{}: CPUs={} is more than this machine's {}", line.place, wanted.cpus, actual.threads));
  } else if (wanted_text != actual_text) {
    // With enough CPUs, slurmd reports the configured shape whatever the real one is.
    check.note(line.place,
               "Sockets x CoresPerSocket x ThreadsPerCore is {}, and this machine has {}; Slurm accepts that, "
               "but binds tasks badly",
               wanted_text, actual_text);
  }
}

double required_memory_percent(const SlurmConfig& slurm_conf, const SlurmLine& line) {
  constexpr std::string_view key = "node_reg_mem_percent=";
  for (const std::string& word : lower_words(slurm_conf.value("SlurmctldParameters"))) {
    if (word.starts_with(key)) return parse_number<double>(word.substr(key.size())).value_or(100);
  }
  return to_lower(line.find("State").value_or("")) == "cloud" ? 90 : 100;
}

// slurmd counts GPU memory that appears as NUMA nodes.
std::uint64_t reported_memory_mib(const CheckedNode& node) {
  if (node.memory_mib) return *node.memory_mib;
  if (!node.model.memory_bytes)
    throw UsageError("the machine's memory size is unknown, so RealMemory cannot be checked");
  std::uint64_t bytes = *node.model.memory_bytes;
  for (const node::NumaNode& numa : node.model.numa_nodes) bytes += numa.gpu_memory ? numa.memory_bytes : 0;
  return bytes >> 20;
}

void check_sizes(const CheckedNode& node, const SlurmConfig& slurm_conf, const SlurmLine& line,
                 std::vector<std::string>& shortages, ConfigCheck& check) {
  if (const auto wanted_mib = number_setting(line, "RealMemory")) {
    const std::uint64_t actual_mib = reported_memory_mib(node);
    const std::uint64_t host_mib = node.model.memory_bytes.value_or(UINT64_MAX) >> 20;
    if (static_cast<double>(actual_mib) * 100 <
        static_cast<double>(*wanted_mib) * required_memory_percent(slurm_conf, line)) {
      shortages.push_back(
          fmt::format("{}: RealMemory={} is more than this machine's {} MiB", line.place, *wanted_mib, actual_mib));
    } else if (*wanted_mib > host_mib) {
      check.note(line.place, "RealMemory={} is more than the {} MiB of host memory, which Slurm accepts here",
                 *wanted_mib, host_mib);
    }
  }
  const auto disk_mib = number_setting(line, "TmpDisk");
  if (disk_mib && node.tmp_disk_mib && *disk_mib > *node.tmp_disk_mib) {
    shortages.push_back(
        fmt::format("{}: TmpDisk={} is more than the {} MiB of TmpFS", line.place, *disk_mib, *node.tmp_disk_mib));
  }
}

// Where only the division of the cores into sockets differs, slurmd before 25.11 reports the real one.
SocketLayout reported_sockets(const ConfiguredCpus& wanted, const SocketLayout& actual) {
  const SocketLayout configured{wanted.sockets, wanted.cores_per_socket};
  const bool only_cpus = wanted.cores_per_socket == 1 && wanted.threads_per_core == 1;
  return configured.cores() == actual.cores() && !only_cpus ? actual : configured;
}

SocketLayout sockets_of(const CpuShape& shape) {
  return {static_cast<std::uint64_t>(shape.sockets), static_cast<std::uint64_t>(shape.cores_per_socket)};
}

}  // namespace

ConfigCheck check_slurm_conf(const CheckedNode& node, const SlurmConfig& slurm_conf,
                             const std::optional<SlurmConfig>& gres_conf) {
  ConfigCheck check{.faults = slurm_conf.refusals};
  if (gres_conf) check.faults.insert(check.faults.end(), gres_conf->refusals.begin(), gres_conf->refusals.end());
  check_node_syntax(slurm_conf, node.rules.assumed_version(), check);
  const auto line = find_node_line(slurm_conf, node.name);
  if (!line) {
    check.faults.push_back(
        fmt::format("no NodeName line has {}, so slurmd would not start; --hostname gives another name", node.name));
    return check;
  }
  auto parameters = lower_words(slurm_conf.value("SlurmdParameters"));
  for (std::string& word : lower_words(line->find("Parameters"))) parameters.push_back(std::move(word));
  SlurmRules rules = node.rules;
  for (const std::string& word : parameters) rules.take_parameter(word);
  const CpuShape shape = cpu_shape(node.model.cpus, rules);

  std::vector<std::string> shortages;
  check_cpus(*line, shape, shortages, check);
  check_sizes(node, slurm_conf, *line, shortages, check);
  const bool overridden = has_word(parameters, "config_overrides");
  for (const std::string& shortage : shortages) {
    overridden ? check.notes.push_back(shortage + "; config_overrides lets that pass")
               : check.faults.push_back(shortage);
  }
  const std::string state = to_upper(line->find("State").value_or(""));
  if (state == "DOWN" || state == "FUTURE" || state.starts_with("DRAIN") || state.starts_with("FAIL")) {
    check.note(line->place, "State={} starts the node out of service, whatever its hardware", state);
  }

  const ConfiguredCpus cpus = configured_cpus(*line);
  const bool by_cores = select_type(slurm_conf, rules.assumed_version()).starts_with("select/cons_");
  if (by_cores && rules.assumed_version() < SlurmVersion{23, 2} && cpus.cpus < cpus.sockets * cpus.cores_per_socket) {
    check.fault(line->place, "CPUs={} counts sockets, so slurmctld would not start before 23.02", cpus.cpus);
  }
  const bool takes_real_sockets = by_cores && !overridden && rules.assumed_version() < SlurmVersion{25, 11};
  const SocketLayout sockets = takes_real_sockets ? reported_sockets(cpus, sockets_of(shape))
                                                  : SocketLayout{cpus.sockets, cpus.cores_per_socket};
  check_node_gres(node, slurm_conf, *line, gres_conf, sockets, check);
  return check;
}

ConfigCheck check_gres_conf(const CheckedNode& node, const SlurmConfig& gres_conf) {
  ConfigCheck check{.faults = gres_conf.refusals};
  check_gres_lines(node, gres_conf, sockets_of(cpu_shape(node.model.cpus, node.rules)), check);
  return check;
}

}  // namespace rdma_probe::nodeconf
