#include "gpu_nic/layout.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "node/affinity.hpp"

namespace rdma_probe::gpu_nic {
namespace {

// The values of Google's A3 images.
constexpr int a3_rss_queues = 8;
constexpr int a3_gpu_queues = 8;
constexpr int a3_max_rx_rules = 100000;

bool share_switch(const node::Gpu& gpu, const Nic& nic) {
  return nic.pci && node::pci_distance(gpu, nic) == PciDistance::pcie_switch;
}

template <class Item, class Predicate>
const Item* first_where(const std::vector<Item>& items, Predicate predicate) {
  const auto found = std::find_if(items.begin(), items.end(), predicate);
  return found == items.end() ? nullptr : &*found;
}

void split_queues(NicQueues& nic) {
  const std::size_t share = a3_gpu_queues / nic.gpu_infos.size();
  if (share == 0) throw Error("{} would have more GPUs than its {} queues", nic.ifname, a3_gpu_queues);
  std::uint32_t next = a3_rss_queues;
  for (GpuQueues& gpu : nic.gpu_infos) {
    while (gpu.queue_ids.size() < share) gpu.queue_ids.push_back(next++);
  }
}

void add_queue_faults(const GpuNicLayout& layout, const NicQueues& nic, std::vector<std::string>& faults) {
  const std::int64_t first = layout.rss_set_size.value_or(0);
  const std::int64_t last = first + layout.tcpd_queue_size.value_or(0) - 1;
  std::set<std::uint32_t> taken;
  for (const GpuQueues& gpu : nic.gpu_infos) {
    if (gpu.queue_ids.empty()) faults.push_back(fmt::format("GPU {} has no queue", gpu.gpu_pci_addr));
    for (const std::uint32_t queue : gpu.queue_ids) {
      if (!taken.insert(queue).second) faults.push_back(fmt::format("{} gives out queue {} twice", nic.ifname, queue));
      if (last >= first && (queue < first || queue > last)) {
        faults.push_back(fmt::format("queue {} of {} is outside {} to {}", queue, nic.ifname, first, last));
      }
    }
  }
}

void add_nic_mismatches(const NicQueues& listed, const node::NodeModel& model, std::vector<std::string>& mismatches) {
  const Nic* nic = first_where(model.interfaces, [&](const Nic& other) { return other.name == listed.ifname; });
  if (nic == nullptr) {
    mismatches.push_back(fmt::format("this node has no interface {}", listed.ifname));
  } else if (!nic->pci || nic->pci->address != to_lower(listed.nic_pci_addr)) {
    mismatches.push_back(fmt::format("{} is at {}, not at {}", listed.ifname,
                                     nic->pci ? nic->pci->address : "no PCI address", listed.nic_pci_addr));
  }
  for (const GpuQueues& queues : listed.gpu_infos) {
    const std::string address = to_lower(queues.gpu_pci_addr);
    const node::Gpu* gpu =
        first_where(model.gpus, [&](const node::Gpu& other) { return other.pci.address == address; });
    if (gpu == nullptr) {
      mismatches.push_back(fmt::format("this node has no GPU at {}", address));
    } else if (nic != nullptr && !share_switch(*gpu, *nic)) {
      mismatches.push_back(fmt::format("GPU {} and {} are not on one PCIe switch", address, listed.ifname));
    }
  }
}

}  // namespace

GpuNicLayout generate_gpu_nic_layout(const node::NodeModel& model) {
  std::vector<NicQueues> nics;
  for (const Nic& nic : model.interfaces) nics.push_back({nic.name, nic.pci ? nic.pci->address : ""});
  for (const node::Gpu& gpu : model.gpus) {
    if (gpu.vendor != node::GpuVendor::nvidia) continue;
    NicQueues* chosen = nullptr;
    for (std::size_t i = 0; i < nics.size(); ++i) {
      const bool less_loaded = chosen == nullptr || nics[i].gpu_infos.size() < chosen->gpu_infos.size();
      if (less_loaded && share_switch(gpu, model.interfaces[i])) chosen = &nics[i];
    }
    if (chosen == nullptr) {
      throw Error("GPU {} shares a PCIe switch with no network interface, which TCPX needs", gpu.pci.address);
    }
    chosen->gpu_infos.push_back({gpu.pci.address});
  }
  std::erase_if(nics, [](const NicQueues& nic) { return nic.gpu_infos.empty(); });
  if (nics.empty()) throw Error("this machine has no NVIDIA GPU, which TCPX needs");
  std::sort(nics.begin(), nics.end(),
            [](const NicQueues& left, const NicQueues& right) { return left.nic_pci_addr < right.nic_pci_addr; });
  for (NicQueues& nic : nics) split_queues(nic);
  return {nics, a3_max_rx_rules, a3_rss_queues, a3_gpu_queues};
}

std::vector<std::string> layout_faults(const GpuNicLayout& layout) {
  std::vector<std::string> faults;
  if (layout.max_rx_rules.value_or(0) <= 0) faults.emplace_back("without max_rx_rules no flow can be steered");
  if (layout.tcpd_queue_size.value_or(0) <= 0) faults.emplace_back("without tcpd_queue_size the daemon will not start");
  std::set<std::string> seen;
  for (const NicQueues& nic : layout.gpu_rxq_configs) {
    if (!seen.insert(nic.ifname).second) faults.push_back(fmt::format("{} is listed twice", nic.ifname));
    add_queue_faults(layout, nic, faults);
    for (const GpuQueues& gpu : nic.gpu_infos) {
      const std::string address = to_lower(gpu.gpu_pci_addr);
      if (!seen.insert(address).second) faults.push_back(fmt::format("GPU {} is listed twice", address));
      if (address != gpu.gpu_pci_addr) {
        faults.push_back(fmt::format("write {} in lower case: it becomes part of a socket's name", gpu.gpu_pci_addr));
      }
    }
  }
  return faults;
}

std::vector<std::string> layout_mismatches(const GpuNicLayout& layout, const node::NodeModel& model) {
  std::vector<std::string> mismatches;
  std::set<std::string> listed;
  for (const NicQueues& nic : layout.gpu_rxq_configs) {
    add_nic_mismatches(nic, model, mismatches);
    for (const GpuQueues& gpu : nic.gpu_infos) listed.insert(to_lower(gpu.gpu_pci_addr));
  }
  for (const node::Gpu& gpu : model.gpus) {
    if (!listed.contains(gpu.pci.address)) mismatches.push_back(fmt::format("GPU {} is left out", gpu.pci.address));
  }
  return mismatches;
}

}  // namespace rdma_probe::gpu_nic
