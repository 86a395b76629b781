#include "transport/job_path.hpp"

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

  bool chooses_nics = false;
  bool chooses_gids = false;
  for (InventoryNic& entry : inventory.nics) {
    entry.used_by_job = nccl.uses(entry.nic);
    entry.nic.job_gid_index = nccl.gid_index_for(entry.nic);
    chooses_nics = chooses_nics || entry.used_by_job.has_value();
    chooses_gids = chooses_gids || entry.nic.job_gid_index.has_value();
  }
  forget_unless(chooses_nics, "NCCL_IB_HCA");
  forget_unless(chooses_gids, "NCCL_IB_GID_INDEX");
}

}  // namespace rdma_probe::transport
