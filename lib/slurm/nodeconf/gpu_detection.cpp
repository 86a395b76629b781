#include "nodeconf/gpu_detection.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "nodeconf/device_files.hpp"
#include "nodeconf/gres_topology.hpp"

namespace rdma_probe::nodeconf {
namespace {

// A GPU as a vendor's library would describe it to slurmd. What is empty is not known here, and matches anything.
struct FoundGpu {
  std::string name;
  std::string file;
  std::vector<int> cores;
  std::vector<int> links;
  bool link_counts_known = false;
  std::optional<std::string> type;  // the configured one that it is given
  bool taken = false;
};

std::vector<int> links_among(const node::NodeModel& model, const node::Gpu& gpu,
                             const std::vector<const node::Gpu*>& peers) {
  std::vector<int> links;
  for (const node::Gpu* peer : peers) {
    const auto index = static_cast<std::size_t>(peer - model.gpus.data());
    links.push_back(peer == &gpu ? -1 : index < gpu.links.size() ? gpu.links[index] : 0);
  }
  return links;
}

std::vector<FoundGpu> found_gpus(const node::NodeModel& model, const std::string& method) {
  auto gpus = working_gpus(model);
  const auto vendor = method == "rsmi" ? node::GpuVendor::amd : node::GpuVendor::nvidia;
  if (method != "full") std::erase_if(gpus, [&](const node::Gpu* gpu) { return gpu->vendor != vendor; });
  const bool any_mig = std::any_of(gpus.begin(), gpus.end(), [](auto* gpu) { return gpu->mig_instances.has_value(); });
  const bool gives_links = (method == "nvml" || method == "rsmi") && !any_mig;
  std::vector<FoundGpu> found;
  for (const node::Gpu* gpu : gpus) {
    if (gpu->mig_instances && method != "nvidia") {
      found.insert(found.end(), *gpu->mig_instances, {.cores = gpu->cores});
      continue;
    }
    std::string name = to_lower(gpu->model);
    std::replace(name.begin(), name.end(), ' ', '_');
    found.push_back({name, gpu->device_file, gpu->cores,
                     gives_links ? links_among(model, *gpu, gpus) : std::vector<int>(), !gpu->links.empty()});
  }
  return found;
}

// Each GPU takes the longest configured type that is part of its name, while that type has some left.
void give_configured_types(std::vector<FoundGpu>& found, const GresRecords& configured) {
  std::vector<std::string> types;
  for (const GresRecord& record : configured) {
    if (record.type) types.push_back(*record.type);
  }
  std::stable_sort(types.begin(), types.end(), [](auto& left, auto& right) { return left.size() > right.size(); });
  std::stable_sort(found.begin(), found.end(),
                   [](auto& left, auto& right) { return left.name.size() > right.name.size(); });
  for (FoundGpu& gpu : found) {
    const auto type = std::find_if(types.begin(), types.end(), [&](const std::string& one) {
      return gpu.name.empty() || gpu.name.find(to_lower(one)) != std::string::npos;
    });
    gpu.type = type == types.end() ? gpu.name : *type;
    if (type != types.end()) types.erase(type);
  }
  std::stable_sort(found.begin(), found.end(),
                   [](auto& left, auto& right) { return natural_less(left.file, right.file); });
}

bool could_be(const GresRecord& record, const FoundGpu& gpu) {
  return !gpu.taken && (!record.type || record.type == gpu.type) &&
         (record.files.empty() || gpu.file.empty() || record.files == std::vector{gpu.file});
}

std::string links_text(const std::vector<int>& links) { return fmt::format("{}", fmt::join(links, ",")); }

bool links_agree(const std::string& configured, const FoundGpu& gpu) {
  if (gpu.links.empty() || gpu.file.empty()) return true;
  if (gpu.link_counts_known) return configured == links_text(gpu.links);
  const auto words = split(configured, ",");
  return std::equal(words.begin(), words.end(), gpu.links.begin(), gpu.links.end(),
                    [](const std::string& word, int count) { return (word == "-1") == (count == -1); });
}

// The "nvidia" method gives slurmd nothing to compare them with, so any of the node's cores will do.
bool cores_agree(const std::string& configured, const FoundGpu& gpu, const node::NodeModel& model,
                 const std::string& method) {
  const std::vector<int> cores = listed_cores(configured);
  if (method == "nvidia") return !cores.empty() && std::cmp_less(cores.back(), model.cpus.cores.size());
  return gpu.cores.empty() || gpu.file.empty() || cores == gpu.cores;
}

bool agrees_with(const GresRecord& record, const FoundGpu& gpu, const node::NodeModel& model, const std::string& method,
                 ConfigCheck& check) {
  if (record.cores && !cores_agree(record.cores->value, gpu, model, method)) {
    check.fault(record.place, "{}={} is not the {} that autodetection would find for {}, so slurmd would drop the GPU",
                record.cores->key, record.cores->value, core_list_text(gpu.cores), gpu.file);
    return false;
  }
  if (!record.links || links_agree(*record.links, gpu)) return true;
  check.fault(record.place, "Links={} is not what autodetection would find for {}, so slurmd would drop the GPU",
              *record.links, gpu.file);
  return false;
}

GresRecord as_detected(GresRecord record, const FoundGpu& gpu) {
  record.detected = true;
  record.name_as_written = record.name;
  record.type = record.type ? gpu.type : std::nullopt;
  record.one_device = gpu.file.empty();
  record.files = {gpu.file};
  record.cores = gpu.cores.empty() ? std::nullopt : std::optional(SlurmSetting{"Cores", core_list_text(gpu.cores)});
  record.links = unless_empty(links_text(gpu.links));
  return record;
}

}  // namespace

std::optional<std::string> detection_method(const std::string& value, SlurmVersion version) {
  const std::pair<std::string, SlurmVersion> methods[] = {{"full", {26, 5}}, {"nvml", {}},      {"rsmi", {}},
                                                          {"oneapi", {}},    {"nrt", {23, 11}}, {"nvidia", {24, 11}}};
  const std::string text = to_lower(value);
  for (const auto& [name, since] : methods) {
    if (version >= since && text.find(name) != std::string::npos) return name;
  }
  return text == "off" ? std::optional(text) : std::nullopt;
}

GresRecords one_record_each(const GresRecords& records, std::uint64_t limit) {
  GresRecords single;
  for (GresRecord record : records) {
    const std::vector<std::string> files = record.own_files();
    const std::uint64_t count = files.empty() ? std::min(record.count, limit) : files.size();
    record.count = 1;
    for (std::size_t i = 0; i < count; ++i) {
      if (!record.one_device) record.files = files.empty() ? files : std::vector{files[i]};
      single.push_back(record);
    }
  }
  return single;
}

GresRecords detected_gpus(const node::NodeModel& model, const std::string& method, const GresRecords& configured,
                          ConfigCheck& check) {
  auto found = found_gpus(model, method);
  GresRecords single = one_record_each(configured, found.size() + 1);
  give_configured_types(found, single);
  std::stable_partition(single.begin(), single.end(), [](const GresRecord& record) { return !record.files.empty(); });
  GresRecords kept;
  for (const GresRecord& record : single) {
    const auto gpu = std::find_if(found.begin(), found.end(), [&](const auto& one) { return could_be(record, one); });
    if (gpu == found.end()) {
      if (!record.files.empty()) kept.push_back(record);
      continue;
    }
    gpu->taken = true;
    if (agrees_with(record, *gpu, model, method, check)) kept.push_back(as_detected(record, *gpu));
  }
  return kept;
}

}  // namespace rdma_probe::nodeconf
