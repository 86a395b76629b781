#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/nic.hpp"
#include "node/sysfs.hpp"

namespace rdma_probe::node {

using PartitionKeys = std::vector<PartitionKey>;

PartitionKeys read_partition_keys(const SysfsFolder& port);

// One partition, as each end's table has it.
struct SharedPartition {
  PartitionKey server;
  PartitionKey client;
};
// The server's first partition in which both are full members, or else one is. Two limited members cannot talk.
std::optional<SharedPartition> choose_partition(const PartitionKeys& server, const PartitionKeys& client);
// "0x7fff (limited), 0x8012".
std::string describe_partition_keys(const PartitionKeys& keys);

}  // namespace rdma_probe::node
