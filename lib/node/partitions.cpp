#include "node/partitions.hpp"

#include <fmt/format.h>

namespace rdma_probe::node {

// Each slot is a question to the firmware, so once a full key is known, a few empty slots end the table.
PartitionKeys read_partition_keys(const SysfsFolder& port) {
  constexpr int telling_gap = 4;
  PartitionKeys keys;
  bool full_member = false;
  for (int index = 0, gap = 0; index <= UINT16_MAX && !(full_member && gap >= telling_gap); ++index) {
    const auto value = port.number(fmt::format("pkeys/{}", index));
    if (!value) break;
    const PartitionKey key{index, static_cast<std::uint16_t>(*value)};
    gap = key.partition() == 0 ? gap + 1 : 0;
    if (gap > 0) continue;
    keys.push_back(key);
    full_member = full_member || key.full_member();
  }
  return keys;
}

std::optional<SharedPartition> choose_partition(const PartitionKeys& server, const PartitionKeys& client) {
  std::optional<SharedPartition> half_full;
  for (const PartitionKey& ours : server) {
    for (const PartitionKey& theirs : client) {
      if (ours.partition() != theirs.partition()) continue;
      if (ours.full_member() && theirs.full_member()) return SharedPartition{ours, theirs};
      if (!half_full && (ours.full_member() || theirs.full_member())) half_full = {ours, theirs};
    }
  }
  return half_full;
}

std::string describe_partition_keys(const PartitionKeys& keys) {
  std::vector<std::string> items;
  for (const PartitionKey& key : keys) {
    items.push_back(fmt::format("{:#06x}{}", key.key, key.full_member() ? "" : " (limited)"));
  }
  return join(items, ", ");
}

}  // namespace rdma_probe::node
