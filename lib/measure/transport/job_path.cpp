#include "transport/job_path.hpp"

#include "base/text.hpp"
#include "node/affinity.hpp"
#include "node/nccl_topology.hpp"
#include "transport/mlx5_library.hpp"

namespace rdma_probe::transport {

void follow_nccl_settings(const node::NcclSettings& nccl, LinkSettings& link, Inventory& inventory) {
  inventory.nccl_settings = nccl.all();
  const auto forget_unless = [&](bool followed, std::string_view name) {
    std::erase_if(inventory.nccl_settings,
                  [&](const NcclSetting& setting) { return !followed && setting.name == name; });
  };
  const auto follow = [&](std::optional<int>& option, std::string_view name, int most) {
    const auto value = nccl.number(name, most);
    if (!option) option = value;
    forget_unless(value && option == value, name);
  };
  follow(link.traffic_class, "NCCL_IB_TC", UINT8_MAX);
  follow(link.service_level, "NCCL_IB_SL", 15);
  follow(link.pkey_index, "NCCL_IB_PKEY", UINT16_MAX);
  link.ece = nccl.number("NCCL_IB_ECE_ENABLE", INT32_MAX) != 0;

  bool chooses_nics = false;
  bool chooses_gids = false;
  for (InventoryNic& entry : inventory.nics) {
    entry.used_by_job = nccl.uses(entry.nic);
    entry.nic.job_gid_index = nccl.gid_index_for(entry.nic);
    chooses_nics = chooses_nics || entry.used_by_job.has_value();
    chooses_gids = chooses_gids || (entry.nic.job_gid_index && entry.nic.kind == NicKind::roce);
  }
  forget_unless(chooses_nics, "NCCL_IB_HCA");
  const bool by_index = nccl.number("NCCL_IB_GID_INDEX", UINT8_MAX).has_value();
  forget_unless(chooses_gids && by_index, "NCCL_IB_GID_INDEX");
  for (const char* name : node::nccl_address_variables) forget_unless(chooses_gids && !by_index, name);
}

std::optional<std::string> follow_nccl_layout(const node::NcclSettings& nccl, node::NodeModel& model,
                                              const std::function<const Device*(std::size_t nic)>& device_of) {
  const bool wants_data_direct = !model.gpus.empty() && nccl.number("NCCL_IB_DATA_DIRECT", INT32_MAX) != 0;
  for (std::size_t index = 0; wants_data_direct && index < model.nics.size(); ++index) {
    Nic& nic = model.nics[index];
    if (const Device* device = device_of(index)) nic.data_direct = find_data_direct(nic, device->context());
  }
  std::vector<std::string> departures;
  if (auto problem = node::follow_nccl_topology(nccl, model)) departures.push_back(std::move(*problem));
  const auto is_beside_a_gpu = [&](const Nic& nic) {
    return std::any_of(model.gpus.begin(), model.gpus.end(),
                       [&](const node::Gpu& gpu) { return node::reaches_by_data_direct(gpu, nic); });
  };
  if (wants_data_direct && node_has_data_direct() &&
      std::none_of(model.nics.begin(), model.nics.end(), is_beside_a_gpu)) {
    departures.emplace_back(
        "the cards have Data Direct, which NCCL uses, but the probe cannot: it needs libmlx5 of rdma-core 54 or later, "
        "and a PCI tree that shows each GPU's switch");
  }
  return unless_empty(join(departures, "; "));
}

std::vector<GpuMethod> gpu_methods_of_job(const node::NcclSettings& nccl, GpuRuntime runtime, bool data_direct) {
  const auto dmabuf = nccl.number("NCCL_DMABUF_ENABLE", INT32_MAX);
  if (dmabuf == 0) return {GpuMethod::peer_memory};
  if (data_direct) return {GpuMethod::data_direct};
  if (runtime == GpuRuntime::rocm && !dmabuf) return {GpuMethod::peer_memory, GpuMethod::dmabuf};
  return {GpuMethod::dmabuf, GpuMethod::peer_memory};
}

}  // namespace rdma_probe::transport
