#pragma once

#include <optional>
#include <string>

#include "base/files.hpp"
#include "model/nic.hpp"

// What sys/class/net says about the interfaces of an RDMA port.

namespace rdma_probe::node {

std::optional<double> netdev_rate_gbps(const std::string& netdev, const Path& sysroot);
// Whether it is a tunnel, or stands on one.
bool is_overlay(const std::string& netdev, const Path& sysroot);
// The interface under any VLANs, macvlans and tunnels: a bond, or a card's own.
std::string base_netdev(const std::string& netdev, const Path& sysroot);
// Absent unless `netdev` is a bond that the card of `pci` runs as one RDMA port.
std::optional<Bond> read_bond(const std::string& netdev, const std::optional<PciFunction>& pci, const Path& sysroot);
// Whether it is a virtual function that only speeds up a Hyper-V guest's ordinary interface.
bool backs_synthetic_netdev(const std::string& netdev, const Path& sysroot);

// "bond1 has lost eth1", or nothing while every member is up.
std::optional<std::string> describe_lost_members(const Bond& bond);

}  // namespace rdma_probe::node
