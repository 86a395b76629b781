#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "node/gpus.hpp"
#include "node/pci.hpp"
#include "node/planes.hpp"
#include "node/ports.hpp"
#include "node/topology.hpp"

namespace rdma_probe::node {
namespace {

std::string pci_address_of(hwloc_obj_t object) {
  const auto& pci = object->type == HWLOC_OBJ_BRIDGE ? object->attr->bridge.upstream.pci : object->attr->pcidev;
  return fmt::format("{:04x}:{:02x}:{:02x}.{:x}", pci.domain, pci.bus, pci.dev, pci.func);
}

// A capture holds only the product of the link's speed and width, so `link` stays absent.
PciFunction pci_function_of(hwloc_obj_t device) {
  PciFunction function{pci_address_of(device), device->attr->pcidev.vendor_id, device->attr->pcidev.device_id};
  for (hwloc_obj_t above = device->parent; above->type == HWLOC_OBJ_BRIDGE; above = above->parent) {
    const auto& bridge = above->attr->bridge;
    if (bridge.upstream_type == HWLOC_OBJ_BRIDGE_HOST) {
      function.host_bridge =
          fmt::format("{:04x}:{:02x}", bridge.downstream.pci.domain, bridge.downstream.pci.secondary_bus);
      break;
    }
    function.bridges.insert(function.bridges.begin(), pci_address_of(above));
  }
  return function;
}

// Of the NUMA nodes with these CPUs, the first is the ordinary memory; any others are HBM, CXL or a GPU's.
std::optional<int> numa_node_of_cpus(const Topology& topology, hwloc_const_cpuset_t cpus) {
  hwloc_obj_t best = nullptr;
  for (hwloc_obj_t node : topology.objects(HWLOC_OBJ_NUMANODE)) {
    if (hwloc_bitmap_isincluded(cpus, node->cpuset) == 0) continue;
    if (best == nullptr || hwloc_bitmap_weight(node->cpuset) < hwloc_bitmap_weight(best->cpuset)) best = node;
  }
  return best == nullptr ? std::nullopt : std::optional<int>(best->os_index);
}

template <class Device>
hwloc_const_cpuset_t locate(const Topology& topology, hwloc_obj_t object, Device& device) {
  hwloc_const_cpuset_t cpus = hwloc_get_non_io_ancestor_obj(topology.get(), object)->cpuset;
  device.numa_node = numa_node_of_cpus(topology, cpus);
  device.package = package_of_cpus(topology, cpus);
  return cpus;
}

std::vector<hwloc_obj_t> os_devices_of(hwloc_obj_t device, std::string_view name_prefix) {
  std::vector<hwloc_obj_t> found;
  for (hwloc_obj_t child = device->io_first_child; child != nullptr; child = child->next_sibling) {
    if (child->type != HWLOC_OBJ_OS_DEVICE || child->name == nullptr) continue;
    if (std::string_view(child->name).starts_with(name_prefix)) found.push_back(child);
  }
  return found;
}

std::string gpu_model_of(hwloc_obj_t device) {
  for (const char* backend : {"nvml", "rsmi", "cuda", "opencl"}) {
    for (hwloc_obj_t child : os_devices_of(device, backend)) {
      if (!info_of(child, "GPUModel").empty()) return info_of(child, "GPUModel");
    }
  }
  return "";
}

// One for each partition, which the ROCm back end lists as devices of their own.
void add_gpus(const Topology& topology, hwloc_obj_t device, std::vector<Gpu>& gpus) {
  Gpu gpu{.pci = pci_function_of(device)};
  const auto vendor = compute_gpu_vendor(device->attr->pcidev.class_id, gpu.pci);
  if (!vendor) return;
  gpu.vendor = *vendor;
  gpu.model = gpu_model_of(device);
  gpu.cores = cores_within(topology, locate(topology, device, gpu));
  const auto render_nodes =
      gpu.vendor == GpuVendor::amd ? os_devices_of(device, "renderD") : std::vector<hwloc_obj_t>();
  const std::size_t partitions = std::max({std::size_t{1}, os_devices_of(device, "rsmi").size(), render_nodes.size()});
  for (std::size_t i = 0; i < partitions; ++i) {
    if (partitions > 1) gpu.partition = i;
    gpu.device_file = i < render_nodes.size() ? fmt::format("/dev/dri/{}", render_nodes[i]->name) : "";
    gpus.push_back(gpu);
  }
  const auto cuda_devices = os_devices_of(device, "cuda");
  const auto instances = std::count_if(cuda_devices.begin(), cuda_devices.end(), [](hwloc_obj_t cuda) {
    return info_of(cuda, "GPUModel").find(" MIG ") != std::string::npos;
  });
  if (instances > 0) gpus.back().mig_instances = instances;
}

// hwloc multiplies the number of NVLinks by a speed in MB/s that depends on the generation.
int nvlink_count(hwloc_uint64_t mbps, const Gpu& gpu) {
  constexpr unsigned first_volta = 0x1d81;
  constexpr unsigned first_blackwell = 0x2900;
  const unsigned id = gpu.pci.device_id;
  const double per_link = id < first_volta ? 20000 : id < first_blackwell ? 25000 : 50000;
  return static_cast<int>(std::lround(static_cast<double>(mbps) / per_link));
}

void add_links(const Topology& topology, const char* matrix_name, GpuVendor vendor, std::vector<Gpu>& gpus) {
  hwloc_distances_s* matrix = nullptr;
  unsigned count = 1;
  if (hwloc_distances_get_by_name(topology.get(), matrix_name, &count, &matrix, 0) != 0 || count == 0) return;
  std::map<std::size_t, std::size_t> row_of_gpu;  // the matrix also has switches and CPUs
  for (std::size_t row = 0; row < matrix->nbobjs; ++row) {
    hwloc_obj_t object = matrix->objs[row];
    if (object == nullptr || object->type != HWLOC_OBJ_OS_DEVICE || object->parent->type != HWLOC_OBJ_PCI_DEVICE)
      continue;
    for (std::size_t gpu = 0; gpu < gpus.size(); ++gpu) {
      if (gpus[gpu].pci.address == pci_address_of(object->parent) && row_of_gpu.emplace(gpu, row).second) break;
    }
  }
  for (const auto& [gpu, row] : row_of_gpu) {
    gpus[gpu].links.assign(gpus.size(), 0);
    for (const auto& [peer, column] : row_of_gpu) {
      const hwloc_uint64_t value = peer == gpu ? 0 : matrix->values[row * matrix->nbobjs + column];
      gpus[gpu].links[peer] = vendor == GpuVendor::nvidia ? nvlink_count(value, gpus[gpu]) : value == 1 ? 1 : 0;
    }
  }
  hwloc_distances_release(topology.get(), matrix);
}

Nic located_nic(const Topology& topology, hwloc_obj_t device) {
  Nic nic{.name = device->name, .state = "unknown"};
  if (device->parent->type != HWLOC_OBJ_PCI_DEVICE) return nic;
  nic.pci = pci_function_of(device->parent);
  locate(topology, device, nic);
  return nic;
}

hwloc_obj_t interface_of_port(hwloc_obj_t device, int port) {
  if (device->parent->type != HWLOC_OBJ_PCI_DEVICE) return nullptr;
  for (hwloc_obj_t sibling : os_devices_of(device->parent, "")) {
    if (sibling->attr->osdev.type != HWLOC_OBJ_OSDEV_NETWORK) continue;
    if (parse_number<int>(info_of(sibling, "Port")).value_or(1) == port) return sibling;
  }
  return nullptr;
}

// A capture does not name the link layer. A LID, the length of the interface's address and the PCI class show it.
NicKind captured_kind(const Nic& nic, hwloc_obj_t device, hwloc_obj_t interface) {
  constexpr unsigned ethernet_class = 0x0200;
  constexpr std::size_t mac_text_size = 17;
  if (nic.pci && nic.pci->vendor_id == pci_vendor_amazon) return NicKind::efa;
  if (nic.lid) return NicKind::infiniband;
  const std::string address = interface != nullptr ? info_of(interface, "Address") : "";
  if (!address.empty()) return address.size() > mac_text_size ? NicKind::infiniband : NicKind::roce;
  if (!nic.pci) return NicKind::other;
  return device->parent->attr->pcidev.class_id == ethernet_class ? NicKind::roce : NicKind::infiniband;
}

void add_ports(const Topology& topology, hwloc_obj_t device, std::vector<Nic>& nics) {
  for (int port = 1;; ++port) {
    const auto info = [&](const char* what) { return info_of(device, fmt::format("Port{}{}", port, what)); };
    if (port > 1 && info("State").empty()) return;
    Nic& nic = nics.emplace_back(located_nic(topology, device));
    nic.port = port;
    nic.state = port_state_name(parse_number<int>(info("State")).value_or(-1));
    const int lid = info("LID").starts_with("0x") ? parse_number<int>(info("LID").substr(2), 16).value_or(0) : 0;
    if (lid > 0 && lid < 0xffff) nic.lid = lid;
    hwloc_obj_t interface = interface_of_port(device, port);
    nic.kind = captured_kind(nic, device, interface);
    if (interface != nullptr && nic.kind != NicKind::efa) nic.netdev = interface->name;
    // The RoCE version of a GID was not captured, so there is none to choose.
    auto gid = nic.kind == NicKind::roce ? std::nullopt : parse_gid(info("GID0"), 0, nic.kind);
    if (gid && !gid->text.empty()) nic.addresses.push_back(std::move(*gid));
  }
}

// POWER9 and Grace show their GPUs' memory as NUMA nodes without CPUs, which hwloc 1 did not mark. On other processors
// such a node is more likely host memory: CXL, or persistent memory.
void mark_gpu_memory(NodeModel& model) {
  const auto has_cpu = [&](const char* name) { return model.cpus.model.find(name) != std::string::npos; };
  const bool has_nvidia =
      std::any_of(model.gpus.begin(), model.gpus.end(), [](const Gpu& gpu) { return gpu.vendor == GpuVendor::nvidia; });
  if (!has_nvidia || !(has_cpu("POWER9") || has_cpu("Neoverse-V2") || has_cpu("Grace"))) return;
  for (NumaNode& node : model.numa_nodes) node.gpu_memory = node.gpu_memory || node.cpus.empty();
}

}  // namespace

void read_io_devices(const Topology& topology, NodeModel& model) {
  for (hwloc_obj_t device : topology.objects(HWLOC_OBJ_PCI_DEVICE)) add_gpus(topology, device, model.gpus);
  sort_in_pci_order(model.gpus);
  mark_gpu_memory(model);
  add_links(topology, "NVLinkBandwidth", GpuVendor::nvidia, model.gpus);
  add_links(topology, "XGMIHops", GpuVendor::amd, model.gpus);

  for (hwloc_obj_t device : topology.objects(HWLOC_OBJ_OS_DEVICE)) {
    if (device->name == nullptr) continue;
    if (device->attr->osdev.type == HWLOC_OBJ_OSDEV_OPENFABRICS) {
      add_ports(topology, device, model.nics);
    } else if (device->attr->osdev.type == HWLOC_OBJ_OSDEV_NETWORK) {
      Nic& nic = model.interfaces.emplace_back(located_nic(topology, device));
      nic.kind = NicKind::ethernet;
      nic.netdev = nic.name;
    }
  }
  const auto by_name = [](const Nic& left, const Nic& right) { return natural_less(left.name, right.name); };
  std::stable_sort(model.nics.begin(), model.nics.end(), by_name);
  std::stable_sort(model.interfaces.begin(), model.interfaces.end(), by_name);
  mark_plane_managers(model.nics);
}

}  // namespace rdma_probe::node
