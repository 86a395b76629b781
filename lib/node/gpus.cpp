#include "node/gpus.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "node/amd_gpus.hpp"
#include "node/pci.hpp"
#include "node/pcie_path.hpp"

namespace rdma_probe::node {
namespace {

void add_if_gpu(const SysfsFolder& bus, const std::string& address, const Path& sysroot, std::vector<Gpu>& gpus) {
  const unsigned pci_class = bus.number(address + "/class").value_or(0) >> 8;
  // The class alone rules out most functions.
  if (!compute_gpu_vendor(pci_class, {.vendor_id = pci_vendor_nvidia})) return;
  const PciPlace place = pci_place_of_address(address, sysroot);
  Gpu gpu{.pci = place.function};
  gpu.numa_node = read_pci_identity(bus.child(address), gpu.pci);
  const auto vendor = compute_gpu_vendor(pci_class, gpu.pci);
  if (!vendor) return;
  gpu.vendor = *vendor;
  Problems ignored;  // a GPU whose link cannot be read is still a GPU
  read_pcie_links(SysfsFolder(place.folder, ignored), gpu.pci);
  read_pcie_isolation(place.folder, gpu.pci);
  gpus.push_back(std::move(gpu));
}

std::vector<Gpu> find_gpus_among(const std::vector<std::string>& addresses, const Path& sysroot, Problems& problems) {
  std::vector<Gpu> gpus;
  if (addresses.empty()) return gpus;
  const SysfsFolder bus(sysroot / "sys/bus/pci/devices", problems);
  for (const std::string& address : addresses) add_if_gpu(bus, address, sysroot, gpus);
  sort_in_pci_order(gpus);
  return gpus;
}

std::optional<int> count_mig_instances(const Path& sysroot, int minor) {
  const Path folder = sysroot / fmt::format("proc/driver/nvidia/capabilities/gpu{}/mig", minor);
  std::optional<int> count;
  for (const std::string& instance : list_folder(folder)) {
    if (!instance.starts_with("gi")) continue;
    const auto parts = list_folder(folder / instance);
    count = count.value_or(0) +
            std::count_if(parts.begin(), parts.end(), [](const auto& part) { return part.starts_with("ci"); });
  }
  return count;
}

void ask_nvidia_driver(Gpu& gpu, const Path& sysroot, Problems& problems) {
  const SysfsFolder folder(sysroot / "proc/driver/nvidia/gpus" / gpu.pci.address, problems);
  const auto information = folder ? folder.required_text("information") : std::nullopt;
  if (!information) return;
  const auto field = [&](std::string_view key) { return find_field(*information, key, ':').value_or(""); };
  if (!field("Model").empty() && field("Model") != "Unknown") gpu.model = field("Model");
  if (field("GPU Excluded") == "Yes" || field("Blacklisted") == "Yes") {
    gpu.unavailable = "the NVIDIA driver excludes it";
  } else if (const auto minor = parse_number<std::uint8_t>(field("Device Minor"))) {
    gpu.device_file = fmt::format("/dev/nvidia{}", *minor);
    gpu.mig_instances = count_mig_instances(sysroot, *minor);
  } else {
    problems.push_back(fmt::format("{}/information has no valid 'Device Minor' line", folder.path().string()));
  }
}

}  // namespace

std::vector<Gpu> find_gpus(const Path& sysroot, Problems& problems) {
  return find_gpus_among(list_folder(sysroot / "sys/bus/pci/devices"), sysroot, problems);
}

std::vector<Gpu> find_driven_gpus(const Path& sysroot, Problems& problems) {
  std::vector<std::string> addresses;
  for (const char* driver : {"nvidia", "amdgpu"}) {
    for (std::string& entry : list_folder(sysroot / "sys/bus/pci/drivers" / driver)) {
      if (entry.find(':') != std::string::npos) addresses.push_back(std::move(entry));
    }
  }
  return find_gpus_among(addresses, sysroot, problems);
}

void sort_in_pci_order(std::vector<Gpu>& gpus) {
  std::stable_sort(gpus.begin(), gpus.end(), [](const Gpu& left, const Gpu& right) {
    const std::string& ours = left.pci.address;
    const std::string& theirs = right.pci.address;
    return ours.size() != theirs.size() ? ours.size() < theirs.size() : ours < theirs;
  });
}

bool are_amds(const std::vector<Gpu>& gpus) {
  const auto is_amds = [](const Gpu& gpu) { return gpu.vendor == GpuVendor::amd; };
  return !gpus.empty() && std::all_of(gpus.begin(), gpus.end(), is_amds);
}

void ask_gpu_drivers(std::vector<Gpu>& gpus, const Path& sysroot, Problems& problems) {
  for (Gpu& gpu : gpus) {
    const auto driver = link_target(sysroot / "sys/bus/pci/devices" / gpu.pci.address / "driver");
    if (driver && driver->filename() != (gpu.vendor == GpuVendor::nvidia ? "nvidia" : "amdgpu")) {
      gpu.unavailable = fmt::format("it is bound to the driver {}", driver->filename().string());
    } else if (gpu.vendor == GpuVendor::nvidia) {
      ask_nvidia_driver(gpu, sysroot, problems);
    }
  }
  ask_amd_driver(gpus, sysroot, problems);
}

std::vector<int> gpu_memory_numa_nodes(const Path& sysroot) {
  const Path folder = sysroot / "proc/driver/nvidia/gpus";
  std::vector<int> nodes;
  for (const std::string& address : list_folder(folder)) {
    const std::string status = read_attribute(folder / address / "numa_status").value_or("");
    const int node = parse_number<int>(find_field(status, "Node", ':').value_or("")).value_or(-1);
    if (node >= 0) nodes.push_back(node);
  }
  return nodes;
}

}  // namespace rdma_probe::node
