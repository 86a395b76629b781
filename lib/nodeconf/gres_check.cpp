#include "nodeconf/gres_check.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "node/sysfs.hpp"

namespace rdma_probe::nodeconf {
namespace {

// How many GPUs of each type, in lower case; "" is no type.
using GpuCounts = std::map<std::string, std::uint64_t>;

std::vector<const node::Gpu*> working_gpus(const node::NodeModel& model) {
  std::vector<const node::Gpu*> gpus;
  for (const node::Gpu& gpu : model.gpus) {
    if (gpu.unavailable.empty() && (model.from_xml || !gpu.device_file.empty())) gpus.push_back(&gpu);
  }
  return gpus;
}

std::uint64_t total_of(const GpuCounts& counts) {
  std::uint64_t total = 0;
  for (const auto& entry : counts) total += entry.second;
  return total;
}

GpuCounts wanted_gpus(const SlurmLine& node_line) {
  GpuCounts counts;
  for (const std::string& item : split(to_lower(node_line.find("Gres").value_or("")), ",")) {
    auto parts = split(item.substr(0, item.find("(s:")), ":");
    if (parts.empty() || parts.front() != "gpu") continue;
    std::erase(parts, "no_consume");
    const auto count = parts.size() > 1 ? parse_slurm_count(parts.back()) : std::nullopt;
    if (count) parts.pop_back();
    if (parts.size() > 2) throw UsageError("{}: Gres={} is not of the form gpu[:TYPE]:COUNT", node_line.place, item);
    counts[parts.size() > 1 ? parts[1] : ""] += count.value_or(1);
  }
  return counts;
}

GpuCounts listed_gpus(const ConfiguredGpus& gpus) {
  GpuCounts counts;
  for (const SlurmLine& line : gpus.lines) {
    const std::size_t files = line.find("MultipleFiles") ? 1 : listed_names(line, "File").size();
    counts[to_lower(line.find("Type").value_or(""))] += files;
  }
  return counts;
}

// A type matches a detected GPU when it is part of its name. An unknown name, or MIG's, may be anything.
std::uint64_t detectable_gpus(const node::NodeModel& model, const std::string& type) {
  std::uint64_t count = 0;
  for (const node::Gpu* gpu : working_gpus(model)) {
    std::string name = to_lower(gpu->model);
    std::replace(name.begin(), name.end(), ' ', '_');
    if (name.empty() || gpu->mig_instances || name.find(type) != std::string::npos)
      count += gpu->mig_instances.value_or(1);
  }
  return count;
}

void check_device_files(const node::NodeModel& model, const SlurmLine& line, ConfigCheck& check) {
  const auto files = listed_names(line, "File");
  const auto count = number_setting(line, "Count");
  if (count && !files.empty() && *count != files.size()) {
    check.faults.push_back(fmt::format("{}: Count={} is not the number of files, {}, so slurmd would not start",
                                       line.place, *count, files.size()));
  }
  const auto gpus = working_gpus(model);
  if (std::any_of(gpus.begin(), gpus.end(), [](const node::Gpu* gpu) { return gpu->device_file.empty(); })) return;
  for (const std::string& file : files) {
    const bool is_gpu_file = file.starts_with("/dev/nvidia") || file.starts_with("/dev/dri/renderD");
    if (is_gpu_file &&
        std::none_of(gpus.begin(), gpus.end(), [&](const node::Gpu* gpu) { return gpu->device_file == file; })) {
      check.faults.push_back(fmt::format(
          "{}: no GPU of this machine has the file {}; slurmd exits when a file is missing", line.place, file));
    }
  }
}

void check_gpu_flags(const std::vector<SlurmLine>& lines, ConfigCheck& check) {
  std::set<std::string> first;
  for (const SlurmLine& line : lines) {
    std::set<std::string> flags;
    for (const std::string& flag : split(to_lower(line.find("Flags").value_or("")), ",")) {
      if (flag.ends_with("_env")) flags.insert(flag);
    }
    if (first.empty()) first = flags;
    if (flags.empty() || flags == first) continue;
    check.faults.push_back(
        fmt::format("{}: the _env Flags differ from the node's earlier GPUs, so slurmd would not start", line.place));
    return;
  }
}

void check_gpu_cores(const SlurmLine& line, const ConfiguredCpus& cpus, SlurmVersion version, ConfigCheck& check) {
  const auto text = line.find("Cores");
  if (!text) return;
  std::string list = *text;
  std::erase_if(list, [](char c) { return c == '[' || c == ']'; });
  const auto listed = node::parse_cpu_list(list);
  if (listed.empty()) throw UsageError("{}: Cores={} is not a list of core numbers", line.place, printable(*text));
  const std::set<std::uint64_t> cores(listed.begin(), listed.end());
  std::set<std::uint64_t> sockets;
  for (const std::uint64_t core : cores) sockets.insert(core / cpus.cores_per_socket);
  const auto report = [&](bool fatal, const std::string& why) {
    (fatal ? check.faults : check.notes).push_back(fmt::format("{}: Cores={} {}", line.place, *text, why));
  };
  if (*sockets.rbegin() >= cpus.sockets) {
    report(version >= SlurmVersion{24, 11},
           fmt::format("goes past the node's {} cores; it takes core indexes, not CPU numbers",
                       cpus.sockets * cpus.cores_per_socket));
  } else if (cores.size() != sockets.size() * cpus.cores_per_socket) {
    report(version >= SlurmVersion{24, 11},
           fmt::format("is not whole sockets of {} cores, which Slurm requires from 24.11", cpus.cores_per_socket));
  } else if (sockets.size() > 1 && sockets.size() < cpus.sockets) {
    report(version >= SlurmVersion{25, 11}, "is neither one socket nor all, which Slurm requires from 25.11");
  }
}

}  // namespace

ConfiguredGpus configured_gpus(const SlurmConfig& gres_conf, const std::string& node_name) {
  ConfiguredGpus gpus;
  std::optional<std::string> site_detection;
  std::optional<std::string> own_detection;
  for (const SlurmLine& line : gres_conf.lines) {
    const auto names = listed_names(line, "NodeName");
    if (!names.empty() && std::count(names.begin(), names.end(), node_name) == 0) continue;
    if (const auto detection = line.find("AutoDetect")) (names.empty() ? site_detection : own_detection) = detection;
    if (to_lower(line.find("Name").value_or("")) == "gpu") gpus.lines.push_back(line);
  }
  gpus.autodetect = to_lower(own_detection.value_or(site_detection.value_or("off"))) != "off";
  return gpus;
}

void check_gpu_lines(const CheckedNode& node, const ConfiguredGpus& gpus, const ConfiguredCpus& cpus,
                     ConfigCheck& check) {
  const std::size_t earlier_faults = check.faults.size();
  for (const SlurmLine& line : gpus.lines) check_device_files(node.model, line, check);
  const GpuCounts listed = listed_gpus(gpus);
  const std::uint64_t present = detectable_gpus(node.model, "");
  if (total_of(listed) > present && check.faults.size() == earlier_faults) {
    check.faults.push_back(fmt::format("{}: gres.conf lists {} GPUs, and this machine has {}", gpus.lines.back().place,
                                       total_of(listed), present));
  }
  if (listed.size() > 1 && listed.contains("")) {
    check.faults.push_back(fmt::format("{}: GPUs with and without a Type cannot be mixed", gpus.lines.back().place));
  }
  check_gpu_flags(gpus.lines, check);
  for (const SlurmLine& line : gpus.lines) check_gpu_cores(line, cpus, node.rules.assumed_version(), check);
}

void check_gpu_counts(const CheckedNode& node, const SlurmLine& node_line, const std::optional<ConfiguredGpus>& gpus,
                      ConfigCheck& check) {
  const GpuCounts wanted = wanted_gpus(node_line);
  const std::uint64_t present = detectable_gpus(node.model, "");
  const std::string gres = fmt::format("{}: Gres={}", node_line.place, node_line.find("Gres").value_or(""));
  if (total_of(wanted) > present) {
    check.faults.push_back(
        fmt::format("{} asks for {} GPUs, and this machine has {}", gres, total_of(wanted), present));
    return;
  }
  if (total_of(wanted) < present) {
    check.notes.push_back(
        fmt::format("{}: the node offers {} of this machine's {} GPUs", node_line.place, total_of(wanted), present));
  }
  if (!gpus) {
    if (!wanted.empty()) check.notes.emplace_back("there is no gres.conf beside slurm.conf to check; GPUs need one");
    return;
  }
  GpuCounts listed = listed_gpus(*gpus);
  for (const auto& [type, count] : wanted) {
    if (type.find('(') != std::string::npos) {
      check.faults.push_back(gres + " has a bracket in its type, where Slurm cuts the type short");
    }
    const std::uint64_t found = gpus->autodetect ? detectable_gpus(node.model, type)
                                : type.empty()   ? total_of(listed)
                                                 : listed[type];
    if (found >= count) continue;
    check.faults.push_back(
        fmt::format("{} asks for {} GPUs{}, and {} {}", gres, count, type.empty() ? "" : " of type " + type,
                    gpus->autodetect ? "autodetection would find" : "gres.conf has files for", found));
  }
}

}  // namespace rdma_probe::nodeconf
