#include "nodeconf/device_files.hpp"

#include <algorithm>
#include <set>

namespace rdma_probe::nodeconf {
namespace {

bool is_gpu_file(std::string_view file) {
  const std::string_view stem = file.substr(0, file.find_last_not_of("0123456789") + 1);
  return stem == "/dev/nvidia" || stem == "/dev/dri/renderD";
}

// Absent for a capture, which has no minor numbers.
std::optional<bool> has_gpu_with_file(const std::vector<const node::Gpu*>& gpus, const std::string& file) {
  if (std::any_of(gpus.begin(), gpus.end(), [](auto* gpu) { return gpu->device_file.empty(); })) return std::nullopt;
  return std::any_of(gpus.begin(), gpus.end(), [&](const node::Gpu* gpu) { return gpu->device_file == file; });
}

// Tells whether to go on with the line's other files.
bool check_device_file(const CheckedNode& node, const std::string& place, const std::string& file, ConfigCheck& check) {
  std::optional<bool> has_gpu;
  if (is_gpu_file(file)) has_gpu = has_gpu_with_file(working_gpus(node.model), file);
  const bool exists = node.file_exists ? node.file_exists(file) : has_gpu != false;
  if (exists) {
    if (has_gpu == false) check.note(place, "{} exists, so Slurm would offer it, but no working GPU has it", file);
  } else if (has_gpu == false) {
    check.fault(place, "no GPU of this machine has the file {}; slurmd exits when a file is missing", file);
  } else {
    const bool made_on_use = has_gpu && file.starts_with("/dev/nvidia");
    check.fault(place, "{} does not exist, so slurmd would exit{}", file,
                made_on_use ? "; run nvidia-smi or nvidia-persistenced before slurmd to make it" : "");
  }
  return exists;
}

}  // namespace

std::vector<const node::Gpu*> working_gpus(const node::NodeModel& model) {
  std::vector<const node::Gpu*> gpus;
  for (const node::Gpu& gpu : model.gpus) {
    if (gpu.unavailable.empty() && (model.from_xml || !gpu.device_file.empty())) gpus.push_back(&gpu);
  }
  return gpus;
}

std::uint64_t working_gpu_count(const node::NodeModel& model) {
  std::uint64_t count = 0;
  for (const node::Gpu* gpu : working_gpus(model)) count += gpu->mig_instances.value_or(1);
  return count;
}

void check_device_files(const CheckedNode& node, const GresRecords& records, ConfigCheck& check) {
  const std::size_t earlier_faults = check.faults.size();
  std::set<std::string> gpu_files;
  for (const GresRecord& record : records) {
    for (const std::string& file : record.files) {
      if (is_gpu_file(file)) gpu_files.insert(file);
      if (!check_device_file(node, record.place, file, check)) break;
    }
  }
  const std::size_t present = working_gpus(node.model).size();
  if (!node.file_exists && gpu_files.size() > present && check.faults.size() == earlier_faults) {
    check.fault(records.back().place, "gres.conf lists {} GPUs, and this machine has {}", gpu_files.size(), present);
  }
}

}  // namespace rdma_probe::nodeconf
