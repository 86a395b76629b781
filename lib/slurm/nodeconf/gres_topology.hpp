#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "nodeconf/gres_conf.hpp"

namespace rdma_probe::nodeconf {

struct SocketLayout {
  std::uint64_t sockets = 1;
  std::uint64_t cores_per_socket = 1;

  std::uint64_t cores() const { return sockets * cores_per_socket; }
};

// The value of Cores= in rising order; empty where it is not a list of numbers.
std::vector<int> listed_cores(std::string text);
// "0-3,8-11".
std::string core_list_text(const std::vector<int>& cores);
// Whether slurmctld reads Cores and Links at all: there must be devices, and some must have cores or a type.
bool has_topology(const GresRecords& reported);
// slurmctld's rules for the Cores and Links of the devices that a node reports of one resource.
void check_cores_and_links(const GresRecords& reported, const SocketLayout& layout, SlurmVersion version,
                           ConfigCheck& check);

}  // namespace rdma_probe::nodeconf
