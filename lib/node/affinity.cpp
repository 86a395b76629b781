#include "node/affinity.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace rdma_probe::node {
namespace {

using Devices = std::vector<const Nic*>;

int shared_bridges(const Gpu& gpu, const PciFunction& function) {
  const auto& ours = gpu.pci.bridges;
  const auto& theirs = function.bridges;
  return static_cast<int>(std::mismatch(ours.begin(), ours.end(), theirs.begin(), theirs.end()).first - ours.begin());
}

int shared_bridges(const Gpu& gpu, const Nic& nic) {
  return reaches_by_data_direct(gpu, nic) ? shared_bridges(gpu, *nic.data_direct)
         : nic.pci                        ? shared_bridges(gpu, *nic.pci)
                                          : 0;
}

// Where switches are nested, the one that both hang from directly beats the one above it.
Devices nearest_devices(const Gpu& gpu, const Devices& devices) {
  Devices nearest;
  std::pair<PciDistance, int> best;
  for (const Nic* nic : devices) {
    const std::pair rank(pci_distance(gpu, *nic), -shared_bridges(gpu, *nic));
    if (nearest.empty() || rank < best) {
      nearest.clear();
      best = rank;
    }
    if (rank == best) nearest.push_back(nic);
  }
  return nearest;
}

std::uint32_t card_model(const Nic& nic) { return nic.pci ? nic.pci->model_id() : 0; }

// Of equally near NICs, the likely rails: those that are up, then the fastest, then the model of card that is nearest
// to the most GPUs. That passes over an uncabled second port, and a management card under one of the switches.
Devices likely_rails(Devices nearest, const std::map<std::uint32_t, int>& gpus_served) {
  const auto keep_best = [&nearest](const auto& score) {
    double best = 0;
    for (const Nic* nic : nearest) best = std::max<double>(best, score(*nic));
    std::erase_if(nearest, [&](const Nic* nic) { return score(*nic) < best; });
  };
  keep_best([](const Nic& nic) { return nic.active() ? 1 : 0; });
  keep_best([](const Nic& nic) { return nic.rate_gbps.value_or(0); });
  keep_best([&](const Nic& nic) { return gpus_served.at(card_model(nic)); });
  return nearest;
}

std::map<std::uint32_t, int> count_gpus_served(const std::vector<Devices>& nearest) {
  std::map<std::uint32_t, int> counts;
  for (const Devices& devices : nearest) {
    std::set<std::uint32_t> models;
    for (const Nic* nic : devices) models.insert(card_model(*nic));
    for (const std::uint32_t model : models) ++counts[model];
  }
  return counts;
}

}  // namespace

bool reaches_by_data_direct(const Gpu& gpu, const Nic& nic) {
  return nic.data_direct && shared_bridges(gpu, *nic.data_direct) > 0;
}

PciDistance pci_distance(const Gpu& gpu, const Nic& nic) {
  if (shared_bridges(gpu, nic) > 0) return PciDistance::pcie_switch;
  // A hypervisor may put devices of several NUMA nodes under one host bridge.
  const bool numa_differs = gpu.numa_node && nic.numa_node && gpu.numa_node != nic.numa_node;
  if (nic.pci && !gpu.pci.host_bridge.empty() && gpu.pci.host_bridge == nic.pci->host_bridge && !numa_differs) {
    return PciDistance::host_bridge;
  }
  const bool package_differs = gpu.package && nic.package && gpu.package != nic.package;
  if (gpu.numa_node == nic.numa_node && !package_differs) return PciDistance::numa;
  return gpu.package && gpu.package == nic.package ? PciDistance::package : PciDistance::remote;
}

std::optional<PciDistance> nearest_gpu_distance(const std::vector<Gpu>& gpus, const Nic& nic) {
  if (gpus.empty() || !nic.pci) return std::nullopt;
  PciDistance nearest = PciDistance::remote;
  for (const Gpu& gpu : gpus) nearest = std::min(nearest, pci_distance(gpu, nic));
  return nearest;
}

std::vector<const Nic*> fabric_devices(const NodeModel& model) {
  Devices devices;
  for (const Nic& nic : model.nics) {
    if (nic.management_only) continue;
    if (devices.empty() || devices.back()->name != nic.name) {
      devices.push_back(&nic);
    } else if (nic.active() && !devices.back()->active()) {
      devices.back() = &nic;
    }
  }
  for (const Nic& nic : model.interfaces) {
    if (nic.is_slingshot()) devices.push_back(&nic);
  }
  if (!devices.empty()) return devices;
  for (const Nic& nic : model.interfaces) {
    if (nearest_gpu_distance(model.gpus, nic) == PciDistance::pcie_switch) devices.push_back(&nic);
  }
  return devices;
}

std::vector<GpuAffinity> gpu_affinity(const NodeModel& model) {
  const Devices devices = fabric_devices(model);
  std::vector<Devices> nearest;
  nearest.reserve(model.gpus.size());
  for (const Gpu& gpu : model.gpus) nearest.push_back(nearest_devices(gpu, devices));
  const auto gpus_served = count_gpus_served(nearest);

  std::vector<GpuAffinity> result;
  for (auto own = nearest.begin(); own != nearest.end(); ++own) {
    const Gpu& gpu = model.gpus[result.size()];
    GpuAffinity& affinity = result.emplace_back(GpuAffinity{.pci = gpu.pci.address});
    if (own->empty()) continue;
    affinity.distance = pci_distance(gpu, *own->front());
    for (const Nic* nic : *own) affinity.nearest.push_back(nic->name);

    const Devices rails = likely_rails(*own, gpus_served);
    const std::size_t sharers = std::count(nearest.begin(), nearest.end(), *own);
    const std::size_t place = std::count(nearest.begin(), own, *own);
    const std::size_t first = place * rails.size() / sharers;
    const std::size_t end = std::max(first + 1, (place + 1) * rails.size() / sharers);
    for (std::size_t i = first; i < end; ++i) affinity.nics.push_back(rails[i]->name);
  }
  return result;
}

}  // namespace rdma_probe::node
