#pragma once

#include <optional>
#include <string>
#include <vector>

#include "node/cards.hpp"
#include "node/interfaces.hpp"

namespace rdma_probe::node {

struct PortSource {
  Path sysroot;
  std::optional<InterfaceTable> live_interfaces;  // only for the running system
  // Give up on a long run of empty slots even without that table, and leave out what an earlier reading has told.
  bool hurried = false;
  PciSlots slots;
};

// A GID as sysfs and hwloc write it. Absent for an empty slot; `text` is empty if it is no GID at all.
std::optional<NicAddress> parse_gid(const std::string& gid, int index, NicKind kind);

// The used slots of a port's table. Most of its 255 to 1024 slots are empty, so the walk ends early once it has
// passed a run of empty ones and found every IP address that the port's interfaces have.
std::vector<NicAddress> read_gid_table(const SysfsFolder& port, const Nic& nic, const PortSource& source);

}  // namespace rdma_probe::node
