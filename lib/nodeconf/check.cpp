#include "nodeconf/check.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "nodeconf/gres_check.hpp"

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
    check.notes.push_back(fmt::format("{}: CPUs is not the number of sockets, cores or threads, so Slurm uses {}",
                                      line.place, wanted.cpus));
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
    check.notes.push_back(
        fmt::format("{}: Sockets x CoresPerSocket x ThreadsPerCore is {}, and this machine has {}; Slurm accepts that, "
                    "but binds tasks badly",
                    line.place, wanted_text, actual_text));
  }
}

double required_memory_percent(const SlurmConfig& slurm_conf, const SlurmLine& line) {
  constexpr std::string_view key = "node_reg_mem_percent=";
  for (const std::string& word : lower_words(slurm_conf.value("SlurmctldParameters"))) {
    if (word.starts_with(key)) return parse_number<double>(word.substr(key.size())).value_or(100);
  }
  return to_lower(line.find("State").value_or("")) == "cloud" ? 90 : 100;
}

void check_sizes(const CheckedNode& node, const SlurmConfig& slurm_conf, const SlurmLine& line,
                 std::vector<std::string>& shortages) {
  if (const auto wanted_mib = number_setting(line, "RealMemory")) {
    if (!node.model.memory_bytes)
      throw UsageError("the machine's memory size is unknown, so RealMemory cannot be checked");
    const std::uint64_t actual_mib = *node.model.memory_bytes >> 20;
    if (static_cast<double>(actual_mib) * 100 <
        static_cast<double>(*wanted_mib) * required_memory_percent(slurm_conf, line)) {
      shortages.push_back(
          fmt::format("{}: RealMemory={} is more than this machine's {} MiB", line.place, *wanted_mib, actual_mib));
    }
  }
  const auto disk_mib = number_setting(line, "TmpDisk");
  if (disk_mib && node.tmp_disk_mib && *disk_mib > *node.tmp_disk_mib) {
    shortages.push_back(
        fmt::format("{}: TmpDisk={} is more than the {} MiB of TmpFS", line.place, *disk_mib, *node.tmp_disk_mib));
  }
}

}  // namespace

ConfigCheck check_slurm_conf(const CheckedNode& node, const SlurmConfig& slurm_conf,
                             const std::optional<SlurmConfig>& gres_conf) {
  const auto line = find_node_line(slurm_conf, node.name);
  if (!line)
    return {
        {fmt::format("no NodeName line has {}, so slurmd would not start; --hostname gives another name", node.name)}};
  auto parameters = lower_words(slurm_conf.value("SlurmdParameters"));
  for (std::string& word : lower_words(line->find("Parameters"))) parameters.push_back(std::move(word));
  SlurmRules rules = node.rules;
  for (const std::string& word : parameters) rules.take_parameter(word);

  ConfigCheck check;
  std::vector<std::string> shortages;
  check_cpus(*line, cpu_shape(node.model.cpus, rules), shortages, check);
  check_sizes(node, slurm_conf, *line, shortages);
  const bool overridden = has_word(parameters, "config_overrides");
  for (const std::string& shortage : shortages) {
    overridden ? check.notes.push_back(shortage + "; config_overrides lets that pass")
               : check.faults.push_back(shortage);
  }

  const auto gpus =
      gres_conf ? std::optional(configured_gpus(*gres_conf, line->find("NodeName").value_or(""))) : std::nullopt;
  const auto gres = lower_words(line->find("Gres"));
  const bool has_gpus =
      std::any_of(gres.begin(), gres.end(), [](const std::string& item) { return (item + ":").starts_with("gpu:"); });
  if (has_gpus && !has_word(lower_words(slurm_conf.value("GresTypes")), "gpu")) {
    check.notes.push_back(
        fmt::format("{}: the node has Gres=gpu, but GresTypes lacks gpu, so no job can ask for one", line->place));
  }
  check_gpu_counts(node, *line, gpus, check);
  if (gpus && has_gpus) check_gpu_lines(node, *gpus, configured_cpus(*line), check);
  return check;
}

ConfigCheck check_gres_conf(const CheckedNode& node, const SlurmConfig& gres_conf) {
  const CpuShape shape = cpu_shape(node.model.cpus, node.rules);
  const ConfiguredGpus gpus = configured_gpus(gres_conf, node.name);
  ConfigCheck check;
  check_gpu_lines(node, gpus,
                  {.sockets = static_cast<std::uint64_t>(shape.sockets),
                   .cores_per_socket = static_cast<std::uint64_t>(shape.cores_per_socket)},
                  check);
  if (gpus.lines.empty() && !gpus.autodetect && !node.model.gpus.empty()) {
    check.notes.push_back(fmt::format("no line lists the GPUs of {}", node.name));
  }
  return check;
}

}  // namespace rdma_probe::nodeconf
