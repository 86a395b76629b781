#pragma once

#include <string>

#include "node/counters.hpp"

namespace rdma_probe::node {

// What `ethtool -S` shows, under the driver's names; none where the driver has none. It needs no privilege.
CounterValues read_ethtool_statistics(const std::string& netdev);
// Adds the statistics of the link itself (pause frames, FEC, damage, flaps) under names that all drivers share.
void add_link_statistics(const CounterValues& statistics, CounterValues& totals);
// Whether the interface sends and obeys pause frames: "on", "off", "receive only" or "send only".
std::optional<std::string> read_pause_mode(const std::string& netdev);
// The error correction that the link runs with: "RS", "BaseR", "LLRS" or "off".
std::optional<std::string> read_fec_mode(const std::string& netdev);

}  // namespace rdma_probe::node
