#include "nodeconf/gres.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "nodeconf/features.hpp"
#include "nodeconf/gres_topology.hpp"

namespace rdma_probe::nodeconf {
namespace {

bool any_mig(const std::vector<OfferedGpu>& gpus) {
  return std::any_of(gpus.begin(), gpus.end(),
                     [](const OfferedGpu& offer) { return offer.gpu->mig_instances.has_value(); });
}

// A capture knows no NVIDIA minors at all. Otherwise a GPU without a device file has lost its driver.
void require_driver(const node::NodeModel& model, const node::Gpu& gpu) {
  const bool driver_was_seen = std::any_of(model.gpus.begin(), model.gpus.end(), [&](const node::Gpu& other) {
    return other.vendor == gpu.vendor && !other.device_file.empty();
  });
  if (!gpu.device_file.empty() || (model.from_xml && !driver_was_seen)) return;
  throw Error("GPU {} has no device file, since {}; load the driver, look in dmesg, or leave GPUs out with --no-gpus",
              gpu.pci.address,
              gpu.vendor == node::GpuVendor::nvidia ? "proc/driver/nvidia/gpus does not list it"
                                                    : "amdgpu shows no render node for it");
}

void give_types(std::vector<OfferedGpu>& gpus, std::vector<std::string>& notes) {
  for (const OfferedGpu& offer : gpus) {
    if (!gpu_type(offer.gpu->model).empty()) continue;
    notes.push_back(fmt::format(
        "the model of GPU {} is unknown, and Slurm cannot mix GPUs with and without a type, so none has one",
        offer.gpu->pci.address));
    return;
  }
  for (OfferedGpu& offer : gpus) offer.type = gpu_type(offer.gpu->model);
}

// Slurm numbers cores socket by socket, and wants whole sockets. From 25.11 it takes only one for a GPU.
std::string cores_of(const node::Gpu& gpu, const CpuShape& shape, const SlurmRules& rules) {
  std::set<int> sockets;
  for (const int core : gpu.cores) {
    if (const auto socket = shape.socket_of_core.at(core)) sockets.insert(*socket);
  }
  const bool several_allowed = rules.version && *rules.version < SlurmVersion{25, 11};
  if (sockets.size() > 1 && (!several_allowed || static_cast<int>(sockets.size()) == shape.sockets)) return "";
  std::vector<int> cores;
  for (const int socket : sockets) {
    for (int core = 0; core < shape.cores_per_socket; ++core) cores.push_back(socket * shape.cores_per_socket + core);
  }
  return core_list_text(cores);
}

std::string links_of(const OfferedGpu& offer, const std::vector<OfferedGpu>& gpus) {
  std::vector<std::string> counts;
  for (const OfferedGpu& peer : gpus) {
    const int count = peer.index < offer.gpu->links.size() ? offer.gpu->links[peer.index] : 0;
    counts.push_back(std::to_string(peer.index == offer.index ? -1 : count));
  }
  return join(counts, ",");
}

// slurmd exits unless all the GPU lines of a node have the same flags, so a node with both vendors gets both.
std::string flags_of(const std::vector<OfferedGpu>& gpus) {
  std::set<std::string> flags;
  for (const OfferedGpu& offer : gpus) flags.insert(fmt::format("{}_gpu_env", name_of(offer.gpu->vendor)));
  return join({flags.begin(), flags.end()}, ",");
}

std::vector<std::string> device_files(const std::vector<OfferedGpu>& gpus, std::vector<std::string>& notes) {
  std::vector<std::string> files;
  int next_nvidia = 0;
  int next_render = 128;
  bool assumed = false;
  for (const OfferedGpu& offer : gpus) {
    const std::string& known = offer.gpu->device_file;
    assumed = assumed || known.empty();
    files.push_back(!known.empty()                                 ? known
                    : offer.gpu->vendor == node::GpuVendor::nvidia ? fmt::format("/dev/nvidia{}", next_nvidia++)
                                                                   : fmt::format("/dev/dri/renderD{}", next_render++));
  }
  if (assumed) {
    notes.emplace_back(
        "the XML does not hold the driver's minor numbers, so File is assumed to follow PCI order; run this on the "
        "node, or add --sysroot, for the real ones");
  }
  return files;
}

}  // namespace

std::vector<OfferedGpu> offered_gpus(const node::NodeModel& model, bool with_types, std::vector<std::string>& notes) {
  std::vector<OfferedGpu> gpus;
  for (std::size_t i = 0; i < model.gpus.size(); ++i) {
    const node::Gpu& gpu = model.gpus[i];
    if (gpu.unavailable.empty()) {
      require_driver(model, gpu);
      gpus.push_back({&gpu, i});
    } else {
      notes.push_back(fmt::format("GPU {} is left out: {}", gpu.pci.address, gpu.unavailable));
    }
  }
  if (any_mig(gpus)) {
    notes.emplace_back(
        "MIG is enabled, so AutoDetect=nvml is required in gres.conf, with a Slurm built with NVML; Gres counts "
        "today's MIG devices, and 'slurmd -G' shows their types");
  } else if (with_types) {
    give_types(gpus, notes);
  }
  if (!gpus.empty()) notes.emplace_back("slurm.conf must also have GresTypes=gpu");
  return gpus;
}

std::string gres_list(const std::vector<OfferedGpu>& gpus) {
  std::vector<std::string> items;
  std::set<std::string> listed;
  for (const OfferedGpu& offer : gpus) {
    if (!listed.insert(offer.type).second) continue;
    int count = 0;
    for (const OfferedGpu& peer : gpus) count += peer.type == offer.type ? peer.gpu->mig_instances.value_or(1) : 0;
    if (count > 0) items.push_back(fmt::format("gpu:{}{}{}", offer.type, offer.type.empty() ? "" : ":", count));
  }
  return join(items, ",");
}

std::vector<SlurmLine> gpu_lines(const std::vector<OfferedGpu>& gpus, const CpuShape& shape, const SlurmRules& rules,
                                 std::vector<std::string>& notes) {
  if (any_mig(gpus)) return {SlurmLine{{{"AutoDetect", "nvml"}}}};
  const std::vector<std::string> files = device_files(gpus, notes);
  std::vector<SlurmLine> lines;
  bool all_have_cores = true;
  // A zero would claim that there is no link. Slurm numbers GPUs with Links before the others, so all have it or none.
  const bool links_are_known = std::ranges::none_of(gpus, [](const auto& offer) { return offer.gpu->links.empty(); });
  for (const OfferedGpu& offer : gpus) {
    const std::string& file = files[lines.size()];
    SlurmLine& line = lines.emplace_back(SlurmLine{{{"AutoDetect", "off"}, {"Name", "gpu"}}});
    if (!offer.type.empty()) line.add("Type", offer.type);
    line.add("File", file);
    const std::string cores = cores_of(*offer.gpu, shape, rules);
    if (!cores.empty()) line.add("Cores", cores);
    all_have_cores = all_have_cores && !cores.empty();
    if (links_are_known) line.add("Links", links_of(offer, gpus));
    line.add("Flags", flags_of(gpus));
  }
  if (!links_are_known && gpus.size() > 1) {
    notes.push_back(fmt::format(
        "Links is left out, since the links between the GPUs are not known{}; an XML file from an hwloc with NVML has "
        "them, and so has AutoDetect=nvml",
        std::ranges::is_sorted(files, natural_less) ? ""
                                                    : ", and Slurm then numbers them by file and not in PCI order"));
  }
  if (!all_have_cores)
    notes.emplace_back("Cores is left out for GPUs that are near several of Slurm's sockets, or none");
  return lines;
}

}  // namespace rdma_probe::nodeconf
