#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"
#include "model/inventory.hpp"
#include "node/model.hpp"

namespace rdma_probe::node {

// Those that choose among a RoCE port's GIDs, where NCCL_IB_GID_INDEX is not set.
inline constexpr std::array nccl_address_variables{"NCCL_IB_ADDR_FAMILY", "NCCL_IB_ADDR_RANGE",
                                                   "NCCL_IB_ROCE_VERSION_NUM"};

// The variables that decide which NICs, addresses and queues NCCL and RCCL use, read as they read them.
class NcclSettings {
 public:
  // The environment comes before the files, and an earlier file or line before a later one.
  explicit NcclSettings(const std::vector<Path>& files);
  // With NCCL_CONF_FILE or else ~/.nccl.conf, then /etc/nccl.conf. On AMD's GPUs the library is RCCL, whose files are
  // named rccl.conf. A file system that hangs is given up.
  static NcclSettings of_this_process(const std::vector<Gpu>& gpus = {});

  // Those that decide the path over RDMA.
  std::vector<NcclSetting> all() const;
  bool any_set() const { return !settings_.empty(); }
  // Absent unless it is set to a number from 0 to `most`. NCCL writes -1 for its own choice.
  std::optional<int> number(std::string_view name, int most) const;
  // Whether NCCL_IB_HCA lets the port through. Absent where that is not set, or the port is not NCCL's to choose.
  std::optional<bool> uses(const Nic& nic) const;
  // Absent where no setting and no router bears on the choice.
  std::optional<int> gid_index_for(const Nic& nic) const;
  const NcclSetting* find(std::string_view name) const;

 private:
  int search_roce_gids(const Nic& nic) const;
  void add(std::string_view name, std::string_view value, const std::string& source);

  std::vector<NcclSetting> settings_;
};

// Whether the node's NCCL_IB_HCA lists the device by its whole name, and not only by a prefix or by leaving out others.
bool hca_list_names(const Inventory& node, const Nic& nic);

}  // namespace rdma_probe::node
