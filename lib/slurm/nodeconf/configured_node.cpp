#include "nodeconf/configured_node.hpp"

#include <algorithm>
#include <cstdlib>

#include "base/error.hpp"
#include "base/hostlist.hpp"
#include "base/text.hpp"

namespace rdma_probe::nodeconf {

std::vector<std::string> listed_names(const SlurmLine& line, std::string_view key) {
  try {
    return expand_hostlist(line.find(key).value_or(""));
  } catch (const UsageError& error) {
    throw UsageError("{}: {}: {}", line.place, key, error.what());
  }
}

std::optional<SlurmLine> find_node_line(const SlurmConfig& slurm_conf, const std::string& name) {
  std::vector<SlurmSetting> defaults;
  std::optional<SlurmLine> by_hostname;
  for (const SlurmLine& line : slurm_conf.lines) {
    if (!line.starts_with("NodeName")) continue;
    if (to_lower(line.settings.front().value) == "default") {
      defaults.insert(defaults.end(), line.settings.begin() + 1, line.settings.end());
      continue;
    }
    const auto completed = [&](const std::string& node_name) {
      SlurmLine whole{defaults, line.place};
      whole.settings.insert(whole.settings.end(), line.settings.begin() + 1, line.settings.end());
      whole.add("NodeName", node_name);
      return whole;
    };
    const auto names = listed_names(line, "NodeName");
    if (std::count(names.begin(), names.end(), name) > 0) return completed(name);
    const auto hosts = listed_names(line, "NodeHostname");
    for (std::size_t i = 0; i < std::min(hosts.size(), names.size()) && !by_hostname; ++i) {
      if (hosts[i].substr(0, hosts[i].find('.')) == name) by_hostname = completed(names[i]);
    }
  }
  return by_hostname;
}

std::optional<std::uint64_t> number_setting(const SlurmLine& line, std::string_view key) {
  const auto text = line.find(key);
  if (!text) return std::nullopt;
  const std::string word = to_lower(*text);
  if (word == "unlimited" || word == "infinite") return UINT64_MAX;
  // Slurm reads numbers as C does, so 010 is eight.
  char* end = nullptr;
  const std::uint64_t number = std::strtoull(word.c_str(), &end, 0);
  const std::string_view suffix = end;
  if (word.starts_with('-') || number >= std::uint64_t{1} << 53 || (!suffix.empty() && suffix != "k")) {
    throw UsageError("{}: {}={} is not a whole number", line.place, key, printable(*text));
  }
  return suffix.empty() ? number : number << 10;
}

std::string select_type(const SlurmConfig& slurm_conf, SlurmVersion version) {
  const bool linear = version < SlurmVersion{23, 11} && is_whole_config(slurm_conf);
  return slurm_conf.value("SelectType").value_or(linear ? "select/linear" : "select/cons_tres");
}

bool is_whole_config(const SlurmConfig& slurm_conf) {
  return slurm_conf.value("SlurmctldHost") || slurm_conf.value("ControlMachine");
}

ConfiguredCpus configured_cpus(const SlurmLine& line) {
  const auto count = [&](std::string_view key) {
    const auto value = number_setting(line, key);
    if (value > 65535U) throw UsageError("{}: {}={} is more than Slurm allows", line.place, key, *value);
    return value == 0U ? std::optional<std::uint64_t>(1) : value;
  };
  ConfiguredCpus shape{.cores_per_socket = count("CoresPerSocket").value_or(1),
                       .threads_per_core = count("ThreadsPerCore").value_or(1)};
  const auto cpus = count("CPUs") ? count("CPUs") : count("Procs");
  const std::uint64_t boards = count("Boards").value_or(1);
  if (const auto per_board = count("SocketsPerBoard")) {
    shape.sockets = boards * *per_board;
  } else {
    const std::uint64_t per_socket = shape.cores_per_socket * shape.threads_per_core;
    shape.sockets = count("Sockets").value_or(cpus && *cpus % per_socket == 0 ? *cpus / per_socket : boards);
  }
  shape.cpus = cpus.value_or(shape.product());
  shape.cpus_were_reset = shape.cpus != shape.sockets && shape.cpus != shape.sockets * shape.cores_per_socket &&
                          shape.cpus != shape.product();
  if (shape.cpus_were_reset) shape.cpus = shape.product();
  return shape;
}

}  // namespace rdma_probe::nodeconf
