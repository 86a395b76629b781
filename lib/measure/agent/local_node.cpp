#include "agent/local_node.hpp"

#include <algorithm>
#include <cstdlib>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "bench/end.hpp"
#include "job/topology_cache.hpp"
#include "node/affinity.hpp"
#include "node/discovery.hpp"
#include "node/link_state.hpp"
#include "protocol/handshake.hpp"
#include "transport/job_path.hpp"

namespace rdma_probe::agent {
namespace {

node::NodeModel cached_or_discovered_model() {
  const auto cache = environment_value("RDMA_PROBE_TOPOLOGY");
  auto cached = cache ? job::load_job_topology(*cache) : std::nullopt;
  return cached ? std::move(*cached) : node::discover_fabric("/");
}

// Linux's default. Each setting is the greater of the interface's own and that of "all".
bool answers_any_arp(const std::string& netdev) {
  const auto is_off = [](const std::string& scope, const char* setting) {
    return read_attribute(Path("/proc/sys/net/ipv4/conf") / scope / setting) == "0";
  };
  return !netdev.empty() && is_off("all", "arp_ignore") && is_off("all", "arp_filter") &&
         is_off(netdev, "arp_ignore") && is_off(netdev, "arp_filter");
}

// Slurm gives "top.leaf.node" and "switch.switch.node". Blocks and rings have parts too, but are no switches.
std::vector<std::string> switches_above() {
  const std::vector<std::string> parts = split(environment_value("SLURM_TOPOLOGY_ADDR").value_or(""), ".");
  const std::vector<std::string> kinds = split(environment_value("SLURM_TOPOLOGY_ADDR_PATTERN").value_or(""), ".");
  std::vector<std::string> switches;
  for (std::size_t i = 0; i < std::min(parts.size(), kinds.size()); ++i) {
    if (kinds[i] == "switch") switches.push_back(parts[i]);
  }
  return switches;
}

}  // namespace

void LocalNode::prepare_environment(const protocol::AgentSettings& settings) {
  CorePool::prepare_environment();
  // mlx5 otherwise has the CPU copy small arrivals out of the completion, which it cannot do into GPU memory.
  if (settings.uses_gpu() || (settings.proves_gpu_paths && step_has_gpus())) setenv("MLX5_SCATTER_TO_CQE", "0", 1);
}

LocalNode::LocalNode(protocol::AgentSettings settings)
    : settings_(std::move(settings)),
      cores_(environment_value(protocol::cores_variable)),
      model_(cached_or_discovered_model()),
      nccl_(node::NcclSettings::of_this_process(model_.gpus)),
      may_open_gpus_(settings_.uses_gpu() || (settings_.proves_gpu_paths && step_has_gpus())) {
  inventory_ = {.machine_id = model_.machine_id,
                .switches = switches_above(),
                .cores = static_cast<std::uint32_t>(std::max<std::size_t>(cores_.size(), 1)),
                .cluster = environment_value("SLURM_CLUSTER_NAME")};
  for (const Nic& nic : model_.nics) add_nic(nic);
  for (const Nic& nic : model_.interfaces) add_nic(nic);
  if (!settings_.tcp_only) transport::follow_nccl_settings(nccl_, settings_.bench.link, inventory_);
  place_gpus_as_the_job_does();
  const auto has_device = [](const Port& port) { return port.device.has_value(); };
  settings_.proves_gpu_paths = settings_.proves_gpu_paths && step_has_gpus() && !model_.gpus.empty() &&
                               std::any_of(ports_.begin(), ports_.end(), has_device);
  inventory_.proves_gpu_paths = settings_.proves_gpu_paths;
  step_gpus_ = std::make_unique<StepGpus>(settings_, model_.gpus);
}

void LocalNode::place_gpus_as_the_job_does() {
  const auto open_device = [&](std::size_t nic) { return ports_[nic].device ? &*ports_[nic].device : nullptr; };
  if (!settings_.tcp_only) inventory_.departure = transport::follow_nccl_layout(nccl_, model_, open_device);
  node::NodeModel jobs_part{.gpus = model_.gpus, .interfaces = model_.interfaces};
  for (std::size_t index = 0; index < inventory_.nics.size(); ++index) {
    InventoryNic& entry = inventory_.nics[index];
    if (index < model_.nics.size()) {
      entry.nic.pci = model_.nics[index].pci;
      entry.nic.data_direct = model_.nics[index].data_direct;
      if (entry.used_by_job != false) jobs_part.nics.push_back(entry.nic);
    }
    entry.gpu_distance = node::nearest_gpu_distance(model_.gpus, entry.nic);
  }
  const std::vector<node::GpuAffinity> affinity = node::gpu_affinity(jobs_part);
  for (std::size_t gpu = 0; gpu < affinity.size(); ++gpu) {
    const bool nvidia = model_.gpus[gpu].vendor == node::GpuVendor::nvidia;
    if (model_.gpus[gpu].partition.value_or(0) > 0) continue;
    (nvidia ? inventory_.gpus : inventory_.amd_gpus)
        .push_back({affinity[gpu].pci, affinity[gpu].nics, model_.gpus[gpu].pci});
  }
}

void LocalNode::add_nic(const Nic& nic) {
  InventoryNic& entry = inventory_.nics.emplace_back(InventoryNic{nic});
  entry.answers_any_arp = !nic.is_rdma() && answers_any_arp(nic.name);
  if (nic.active()) entry.link_down_count = node::read_link_state(nic).down_count;
  Port& port = ports_.emplace_back();
  if (!nic.is_rdma() || nic.kind == NicKind::other || !nic.active() || settings_.tcp_only) return;
  const bool through_cm = nic.kind == NicKind::iwarp || (settings_.bench.link.rdma_cm && nic.kind != NicKind::efa);
  try {
    const transport::Device& device = port.device.emplace(nic, through_cm);
    entry.abilities = {device.can_write(), device.can_read(), device.can_do_atomics(), device.max_send_bytes(),
                       device.max_rdma_bytes()};
  } catch (const Error& error) {
    entry.unusable = error.what();
  }
}

std::string_view LocalNode::why_gpu_is_missing(const protocol::MemoryChoice& memory) const {
  const auto in_step = parse_number<std::size_t>(environment_value("SLURM_GPUS_ON_NODE").value_or(""));
  if (in_step > step_gpus_->addresses(memory).size())
    return "the NIC's nearest GPU is hidden, since each task is confined to its own GPUs; add --gpu-bind=none";
  return "the NIC's nearest GPU is outside the step; ask for all with --gpus-per-node";
}

const transport::Device* LocalNode::device(std::uint32_t nic) const {
  const InventoryNic& entry = inventory_.nics.at(nic);
  if (const auto& device = ports_[nic].device) return &*device;
  if (!entry.nic.is_rdma()) return nullptr;
  throw Error("{}", entry.unusable.value_or(fmt::format("{} port {} is not active", entry.nic.name, entry.nic.port)));
}

const node::Gpu* LocalNode::gpu_at(const std::string& pci) const {
  const auto found = std::find_if(model_.gpus.begin(), model_.gpus.end(),
                                  [&](const node::Gpu& gpu) { return gpu.pci.address == pci; });
  return found == model_.gpus.end() ? nullptr : &*found;
}

PciDistance LocalNode::distance_to(const std::string& gpu_pci, const Nic& nic) const {
  const node::Gpu* gpu = gpu_at(gpu_pci);
  return gpu != nullptr ? node::pci_distance(*gpu, nic) : PciDistance::remote;
}

std::vector<int> LocalNode::gpus_nearest_to(const Nic& nic, const std::vector<std::string>& addresses) const {
  std::vector<int> nearest;
  PciDistance best = PciDistance::remote;
  for (std::size_t ordinal = 0; ordinal < addresses.size(); ++ordinal) {
    const PciDistance distance = distance_to(addresses[ordinal], nic);
    if (distance < best) nearest.clear();
    if (distance <= best) nearest.push_back(static_cast<int>(ordinal));
    best = std::min(best, distance);
  }
  std::stable_sort(nearest.begin(), nearest.end(), [&](int a, int b) { return addresses[a] < addresses[b]; });
  return nearest;
}

GpuChoice LocalNode::gpu_for(std::uint32_t index, const protocol::MemoryChoice& memory) const {
  const std::vector<std::string>& addresses = step_gpus_->addresses(memory);
  const Nic& nic = inventory_.nics[index].nic;
  const std::vector<int> nearest = gpus_nearest_to(nic, addresses);
  // The job's cards of one kind that have the same nearest GPUs take them in turn.
  const auto place = [](const Nic& card) { return std::pair(card.pci ? card.pci->address : "", card.name); };
  const auto kind = [](const Nic& card) { return std::pair(card.kind, card.pci ? card.pci->model_id() : 0); };
  std::set<std::string> earlier_cards;
  for (const InventoryNic& entry : inventory_.nics) {
    const Nic& other = entry.nic;
    if (other.active() && !other.management_only && entry.used_by_job != false && kind(other) == kind(nic) &&
        place(other) < place(nic) && gpus_nearest_to(other, addresses) == nearest) {
      earlier_cards.insert(other.name);
    }
  }
  const int ordinal = memory.ordinal.value_or(nearest[earlier_cards.size() % nearest.size()]);
  const node::Gpu* gpu = gpu_at(addresses[ordinal]);
  const transport::GpuRuntime runtime = step_gpus_->runtime_of(memory);
  return {{runtime, ordinal},
          addresses[ordinal],
          distance_to(addresses[ordinal], nic),
          transport::gpu_methods_of_job(nccl_, runtime, gpu != nullptr && node::reaches_by_data_direct(*gpu, nic))};
}

std::optional<std::string> departure_from_job(const GpuChoice& gpu, GpuMethod method) {
  if (method != GpuMethod::dmabuf || gpu.methods.front() == method) return std::nullopt;
  return "peer memory does not work, and RCCL takes the dmabuf that the probe used only with NCCL_DMABUF_ENABLE=1";
}

std::shared_ptr<const transport::Region> LocalNode::region(std::uint32_t nic, Side side,
                                                           const std::optional<GpuChoice>& gpu,
                                                           std::size_t area_bytes) {
  Port& port = ports_.at(nic);
  const std::lock_guard lock(port.mutex);
  auto& kept = port.regions[static_cast<std::size_t>(side)][gpu ? 1 : 0];
  if (kept && kept->area_bytes() >= area_bytes) return kept;
  const transport::RegionPlace place{gpu ? std::optional(gpu->id) : std::nullopt, inventory_.nics[nic].nic.numa_node,
                                     settings_.hugepages, gpu ? gpu->methods : std::vector<GpuMethod>()};
  const std::size_t for_the_run = bench::area_bytes_needed(settings_.largest_size_bytes, settings_.bench.verify || gpu);
  kept.reset();
  kept = std::make_shared<const transport::Region>(device(nic), std::max(area_bytes, for_the_run), place);
  return kept;
}

}  // namespace rdma_probe::agent
