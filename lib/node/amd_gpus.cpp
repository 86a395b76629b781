#include "node/amd_gpus.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace rdma_probe::node {
namespace {

// A GPU or a partition, as the compute driver (KFD) lists it.
struct KfdNode {
  long id = 0;
  std::string address;  // a partition has its number in place of the PCI function
  long render_minor = 0;
  std::vector<long> xgmi_peers;
};

long kfd_property(const std::string& properties, std::string_view key) {
  return parse_number<long>(find_field(properties, key, ' ').value_or("")).value_or(0);
}

std::vector<long> read_xgmi_peers(const Path& node) {
  constexpr long xgmi = 11;
  std::vector<long> peers;
  for (const std::string& link : list_folder(node / "io_links")) {
    const std::string properties = read_attribute(node / "io_links" / link / "properties").value_or("");
    if (kfd_property(properties, "type") == xgmi) peers.push_back(kfd_property(properties, "node_to"));
  }
  return peers;
}

// The nodes of GPUs that the caller's cgroup forbids cannot be read, and are left out.
std::vector<KfdNode> read_kfd_nodes(const Path& sysroot) {
  const Path folder = sysroot / "sys/class/kfd/kfd/topology/nodes";
  std::vector<KfdNode> nodes;
  for (const std::string& name : list_folder(folder)) {
    const std::string properties = read_attribute(folder / name / "properties").value_or("");
    const long minor = kfd_property(properties, "drm_render_minor");
    if (minor <= 0) continue;
    const long location = kfd_property(properties, "location_id");
    nodes.push_back({parse_number<long>(name).value_or(-1),
                     fmt::format("{:04x}:{:02x}:{:02x}.{}", kfd_property(properties, "domain"), location >> 8,
                                 (location >> 3) & 0x1f, location & 7),
                     minor, read_xgmi_peers(folder / name)});
  }
  return nodes;
}

std::vector<const KfdNode*> nodes_of(const Gpu& gpu, const std::vector<Gpu>& gpus, const std::vector<KfdNode>& nodes) {
  const std::string slot = gpu.pci.address.substr(0, gpu.pci.address.size() - 1);
  std::vector<const KfdNode*> own;
  for (const KfdNode& node : nodes) {
    const auto has_address = [&](const Gpu& other) { return other.pci.address == node.address; };
    if (has_address(gpu) || (node.address.starts_with(slot) && std::none_of(gpus.begin(), gpus.end(), has_address))) {
      own.push_back(&node);
    }
  }
  return own;
}

void read_amd_card(Gpu& gpu, bool kfd_knows_it, const Path& sysroot, Problems& problems) {
  const SysfsFolder card(sysroot / "sys/bus/pci/devices" / gpu.pci.address, problems);
  // Cards without a product EEPROM answer with an error.
  const std::string name = read_attribute(card.path() / "product_name").value_or("");
  if (!name.empty()) gpu.model = name;
  if (kfd_knows_it) return;
  for (const std::string& entry : list_folder(card.path() / "drm")) {
    if (entry.starts_with("renderD")) gpu.device_file = "/dev/dri/" + entry;
  }
  const std::string mode = read_attribute(card.path() / "current_compute_partition").value_or("SPX");
  if (mode != "SPX" && mode.ends_with("PX")) {
    problems.push_back(
        fmt::format("GPU {} is partitioned ({}), but {} does not list its partitions; run outside a job's cgroup",
                    gpu.pci.address, mode, (sysroot / "sys/class/kfd/kfd/topology/nodes").string()));
  }
}

}  // namespace

void ask_amd_driver(std::vector<Gpu>& gpus, const Path& sysroot, Problems& problems) {
  const auto is_amd = [](const Gpu& gpu) { return gpu.vendor == GpuVendor::amd && gpu.unavailable.empty(); };
  if (std::none_of(gpus.begin(), gpus.end(), is_amd)) return;
  const std::vector<KfdNode> nodes = read_kfd_nodes(sysroot);
  std::vector<Gpu> result;
  std::vector<const KfdNode*> node_of_result;
  for (Gpu gpu : gpus) {
    auto own = is_amd(gpu) ? nodes_of(gpu, gpus, nodes) : std::vector<const KfdNode*>();
    if (!own.empty() && gpu.partition > 0) continue;  // the driver's list replaces a capture's
    if (is_amd(gpu) && !(own.empty() && gpu.partition)) read_amd_card(gpu, !own.empty(), sysroot, problems);
    if (own.empty()) own.push_back(nullptr);
    for (std::size_t i = 0; i < own.size(); ++i) {
      if (own[i] != nullptr) {
        gpu.device_file = fmt::format("/dev/dri/renderD{}", own[i]->render_minor);
        gpu.partition = own.size() > 1 ? std::optional<int>(i) : std::nullopt;
      }
      result.push_back(gpu);
      node_of_result.push_back(own[i]);
    }
  }
  for (std::size_t i = 0; i < result.size(); ++i) {
    if (node_of_result[i] != nullptr || result.size() != gpus.size()) result[i].links.clear();
    if (node_of_result[i] == nullptr) continue;
    const std::vector<long>& peers = node_of_result[i]->xgmi_peers;
    for (const KfdNode* other : node_of_result) {
      result[i].links.push_back(other != nullptr && std::count(peers.begin(), peers.end(), other->id) > 0 ? 1 : 0);
    }
  }
  gpus = std::move(result);
}

}  // namespace rdma_probe::node
