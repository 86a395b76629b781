#include "node/pci.hpp"

#include <algorithm>

namespace rdma_probe::node {
namespace {

// 0000:06:00.0; the domain may be wider.
bool is_pci_address(std::string_view name) {
  const std::size_t size = name.size();
  return size >= 12 && name[size - 2] == '.' && name[size - 5] == ':' && name[size - 8] == ':' &&
         name.find_first_not_of("0123456789abcdef:.") == std::string_view::npos;
}

// `path` is the real path of a device, or of anything below it.
std::optional<PciPlace> pci_place_of_path(const Path& path) {
  const std::string_view whole = path.native();
  PciPlace place;
  PciFunction& function = place.function;
  std::size_t folder_end = 0;
  for (std::size_t start = 0; start < whole.size();) {
    const std::size_t end = std::min(whole.find('/', start), whole.size());
    const std::string_view part = whole.substr(start, end - start);
    if (part.starts_with("pci") && part.find(':') != std::string_view::npos) {
      function = PciFunction{.host_bridge = std::string(part.substr(3))};
    } else if (is_pci_address(part)) {
      if (!function.address.empty()) function.bridges.push_back(function.address);
      function.address = part;
      folder_end = end;
    } else if (!function.address.empty() && part.starts_with("virtio")) {
      place.behind_bus = true;
    }
    start = end + 1;
  }
  if (function.address.empty()) return std::nullopt;
  place.folder = whole.substr(0, folder_end);
  return place;
}

}  // namespace

PciPlace pci_place_of_address(const std::string& address, const Path& sysroot) {
  const Path entry = sysroot / "sys/bus/pci/devices" / address;
  const auto target = link_target(entry);
  auto place = target ? pci_place_of_path(*target) : std::nullopt;
  return place ? std::move(*place) : PciPlace{entry, {.address = address}};
}

std::optional<PciPlace> pci_place_of_class_device(const Path& entry, const Path& sysroot) {
  const auto real = link_target(entry);
  if (auto place = real ? pci_place_of_path(*real) : std::nullopt) return place;
  if (real && is_live(sysroot)) return std::nullopt;

  const Path device = real.value_or(entry) / "device";
  if (const auto target = link_target(device)) {
    auto place = pci_place_of_path(*target);
    if (!place || !place->function.host_bridge.empty()) return place;
    return PciPlace{device, pci_place_of_address(place->function.address, sysroot).function, place->behind_bus};
  }
  const auto address = find_field(read_attribute(device / "uevent").value_or(""), "PCI_SLOT_NAME", '=');
  if (!address || !is_pci_address(*address)) return std::nullopt;
  return PciPlace{device, pci_place_of_address(*address, sysroot).function};
}

std::optional<int> read_pci_identity(const SysfsFolder& folder, PciFunction& function) {
  function.vendor_id = folder.number("vendor").value_or(0);
  function.device_id = folder.number("device").value_or(0);
  const long numa_node = folder.number("numa_node").value_or(-1);
  return numa_node < 0 ? std::nullopt : std::optional<int>(numa_node);
}

std::optional<GpuVendor> compute_gpu_vendor(unsigned pci_class, const PciFunction& function) {
  constexpr unsigned display = 0x03;
  constexpr unsigned accelerator = 0x12;
  if (pci_class >> 8 != display && pci_class >> 8 != accelerator) return std::nullopt;
  if (function.vendor_id == pci_vendor_nvidia) return GpuVendor::nvidia;
  // ATI's Rage XL, Radeon 7000 and ES1000 served as management display chips.
  constexpr std::array<std::uint16_t, 4> management_chips{0x4752, 0x5159, 0x515e, 0x5969};
  const bool management = std::count(management_chips.begin(), management_chips.end(), function.device_id) > 0;
  if (function.vendor_id == pci_vendor_amd_graphics && !management) return GpuVendor::amd;
  return std::nullopt;
}

}  // namespace rdma_probe::node
