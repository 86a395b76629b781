#pragma once

#include <string>
#include <vector>

#include <cstdint>
#include "base/fields.hpp"

namespace rdma_probe {
inline namespace model {

// What should be the same on like nodes.
enum class Setting : std::uint8_t {
  kernel,
  memlock,
  peer_memory,
  gpu_driver,
  firmware,
  driver,
  iommu,
  acs,
  data_direct,
  mtu,
  pfc,
  dscp_map,
  pause,
  fec,
  nvlinks,
  nvlink_errors,
  gpu_fabric,
};

enum class SettingOwner : std::uint8_t { node, nic, gpu };

struct SettingTraits {
  Setting setting;
  std::string_view name;  // public and stable
  SettingOwner owner;
  std::string_view label;  // in a sentence
  std::string_view next_step;
  std::string_view best;   // the greatest value, where that is not the last in natural order
  bool is_health = false;  // the greatest value that a like node has is the usual one, however few have it
};
inline constexpr auto setting_traits = std::to_array<SettingTraits>({
    {Setting::kernel, "kernel", SettingOwner::node, "the kernel", "boot them from one image"},
    {Setting::memlock, "memlock", SettingOwner::node, "the limit on locked memory", "check slurmd's LimitMEMLOCK",
     "unlimited"},
    {Setting::peer_memory, "peer-memory", SettingOwner::node, "the peer-memory module", "compare `lsmod`"},
    {Setting::gpu_driver, "gpu-driver", SettingOwner::node, "the GPU driver", "install one version"},
    {Setting::firmware, "firmware", SettingOwner::nic, "the firmware", "install one version"},
    {Setting::driver, "driver", SettingOwner::nic, "the driver", "install one version"},
    {Setting::iommu, "iommu", SettingOwner::nic, "the IOMMU", "compare the BIOS settings and /proc/cmdline",
     "passthrough"},
    {Setting::acs, "acs", SettingOwner::nic, "ACS redirection", "compare the BIOS settings", "off"},
    {Setting::data_direct, "data-direct", SettingOwner::nic, "Data Direct", "compare rdma-core and `mlxconfig query`"},
    {Setting::mtu, "mtu", SettingOwner::nic, "the interface's MTU", "compare `ip link`"},
    {Setting::pfc, "pfc", SettingOwner::nic, "PFC", "compare `dcb pfc show`"},
    {Setting::dscp_map, "dscp-map", SettingOwner::nic, "the DSCP map", "compare `dcb app show`"},
    {Setting::pause, "pause", SettingOwner::nic, "pause", "compare `ethtool --show-pause`"},
    {Setting::fec, "fec", SettingOwner::nic, "FEC", "compare `ethtool --show-fec`"},
    {Setting::nvlinks, "nvlinks", SettingOwner::gpu, "the number of live NVLinks", "see `nvidia-smi nvlink -s`", "",
     true},
    {Setting::nvlink_errors, "nvlink-errors", SettingOwner::gpu, "the number of NVLink errors",
     "see `nvidia-smi nvlink -e`", "under 100", true},
    {Setting::gpu_fabric, "gpu-fabric", SettingOwner::gpu, "the NVLink fabric's state",
     "see `nvidia-smi -q` and the fabric manager's log", "ready", true},
});

constexpr auto enum_names(Setting) {
  std::array<std::string_view, setting_traits.size()> names;
  for (std::size_t i = 0; i < names.size(); ++i) names[i] = setting_traits[i].name;
  return names;
}
static_assert(has_a_row_for_each(setting_traits, &SettingTraits::setting));
constexpr const SettingTraits& traits_of(Setting setting) { return setting_traits[static_cast<std::size_t>(setting)]; }

// One value that an agent has read. What it could not read has no entry.
struct HostSetting {
  Open<Setting> name;
  std::string value;
  std::vector<std::string> devices;  // that have this value: NICs as NAME[:PORT], or GPUs by PCI address
  RDMA_PROBE_FIELDS(name, value, devices)
};

// Some nodes have another value than the nodes like them.
struct Difference {
  Setting setting = Setting::kernel;
  std::string value;
  std::string usual_value;
  std::vector<std::uint32_t> nodes;
  std::vector<std::uint32_t> usual_nodes;
  std::vector<std::string> devices;  // that have the odd value on any of `nodes`
};

}  // namespace model
}  // namespace rdma_probe
