#include <array>
#include <cstring>

#include "host_settings/host_settings.hpp"
#include "transport/shared_library.hpp"

namespace rdma_probe::host_settings {
namespace {

// As nvml.h has them, so that no toolkit is needed to build.
struct Nvml {
  using Result = int;
  using Gpu = void*;
  struct Field {
    unsigned id = 0;
    unsigned link = 0;
    long long timestamp = 0;
    long long latency_us = 0;
    int type = 0;
    Result result = -1;
    unsigned long long value = 0;  // a union
  };
  struct FabricInfo {
    unsigned version = sizeof(FabricInfo) | 2U << 24;
    std::array<unsigned char, 16> cluster{};
    Result status = 0;
    unsigned clique = 0;
    unsigned char state = 0;
    unsigned health = 0;
  };
  static constexpr unsigned init_no_attach = 2;
  static constexpr unsigned most_links = 36;
  static constexpr unsigned field_link_count = 91;
  static constexpr unsigned field_link_state = 165;
  // Replays, recoveries and CRC errors up to Hopper, and recoveries from Blackwell on.
  static constexpr std::array<unsigned, 4> error_fields{161, 162, 163, 215};

  transport::SharedLibrary library{"libnvidia-ml.so.1", "NVLinks are read through NVIDIA's driver"};
  Result (*init)(unsigned) = library.function("nvmlInitWithFlags");
  Result (*gpu_at)(const char*, Gpu*) = library.function("nvmlDeviceGetHandleByPciBusId_v2");
  Result (*field_values)(Gpu, int, Field*) = library.function("nvmlDeviceGetFieldValues");
  Result (*link_is_active)(Gpu, unsigned, int*) = library.function("nvmlDeviceGetNvLinkState");
  // Null before driver 550.
  Result (*fabric_info)(Gpu, FabricInfo*) = library.function_if_present("nvmlDeviceGetGpuFabricInfoV");

  // One for each link.
  std::vector<std::optional<std::uint64_t>> read(Gpu gpu, unsigned id, unsigned links) const {
    constexpr int type_unsigned_int = 1;
    std::vector<Field> fields;
    for (unsigned link = 0; link < links; ++link) fields.push_back({id, link});
    std::vector<std::optional<std::uint64_t>> values(links);
    if (links == 0 || field_values(gpu, static_cast<int>(links), fields.data()) != 0) return values;
    for (unsigned link = 0; link < links; ++link) {
      unsigned narrow = 0;
      std::memcpy(&narrow, &fields[link].value, sizeof narrow);
      if (fields[link].result == 0) values[link] = fields[link].type == type_unsigned_int ? narrow : fields[link].value;
    }
    return values;
  }
};

// An idle link may sleep, and only the field tells that from one that is down. Older drivers lack the field.
std::optional<std::string> count_live_links(const Nvml& nvml, Nvml::Gpu gpu, unsigned links) {
  const auto states = nvml.read(gpu, Nvml::field_link_state, links);
  unsigned live = 0;
  for (unsigned link = 0; link < links; ++link) {
    int active = 0;
    if (!states[link] && nvml.link_is_active(gpu, link, &active) != 0) return std::nullopt;
    live += states[link].value_or(active) != 0 ? 1 : 0;
  }
  return std::to_string(live);
}

// No two GPUs have the same count, and a good one has a few errors, so only the size of the count is compared.
std::optional<std::string> size_of_link_errors(const Nvml& nvml, Nvml::Gpu gpu, unsigned links) {
  std::optional<std::uint64_t> total;
  for (const unsigned id : Nvml::error_fields) {
    for (const auto& count : nvml.read(gpu, id, links)) {
      if (count) total = total.value_or(0) + *count;
    }
  }
  if (!total) return std::nullopt;
  return *total < 100 ? std::string(traits_of(Setting::nvlink_errors).best) : "100 or more";
}

// NCCL gives up NVLink between nodes for the whole job if one GPU is not ready.
std::optional<std::string> fabric_state(const Nvml& nvml, Nvml::Gpu gpu) {
  enum State { not_supported, not_started, in_progress, completed };
  constexpr unsigned degraded_bandwidth_bits = 3;
  Nvml::FabricInfo info;
  if (nvml.fabric_info == nullptr || nvml.fabric_info(gpu, &info) != 0 || info.state == not_supported)
    return std::nullopt;
  if (info.state != completed) return info.state == not_started ? "not started" : "in progress";
  if (info.status != 0) return "failed";
  return (info.health & degraded_bandwidth_bits) == 1 ? "degraded" : std::string(traits_of(Setting::gpu_fabric).best);
}

}  // namespace

HostSettings read_nvlink_settings(const Inventory& node) try {
  HostSettings settings;
  const Nvml nvml;
  if (nvml.init(Nvml::init_no_attach) != 0) return settings;
  for (const InventoryGpu& entry : node.gpus) {
    Nvml::Gpu gpu = nullptr;
    if (nvml.gpu_at(entry.pci.c_str(), &gpu) != 0) continue;
    note_setting(settings, Setting::gpu_fabric, fabric_state(nvml, gpu), entry.pci);
    const auto count = nvml.read(gpu, Nvml::field_link_count, 1).front();
    if (!count || *count > Nvml::most_links) continue;
    const auto links = static_cast<unsigned>(*count);
    note_setting(settings, Setting::nvlinks, count_live_links(nvml, gpu, links), entry.pci);
    note_setting(settings, Setting::nvlink_errors, size_of_link_errors(nvml, gpu, links), entry.pci);
  }
  return settings;
} catch (const Error&) {
  return {};  // the node has no such library
}

}  // namespace rdma_probe::host_settings
