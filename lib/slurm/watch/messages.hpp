#pragma once

#include <map>

#include "watch/peak_meter.hpp"
#include "watch/sample.hpp"

// What the watch has its agents do, beside measurements.
namespace rdma_probe::watch {

enum class OrderKind : std::uint8_t { prepare, start, finish, ask_nccl, read_peaks };
RDMA_PROBE_ENUM_NAMES(OrderKind, "prepare", "start", "finish", "ask-nccl", "read-peaks")

struct Order {
  OrderKind kind = OrderKind::prepare;
  std::vector<std::string> devices;  // whose peaks are wanted; the first such order starts their meters
  RDMA_PROBE_FIELDS(kind, devices)
};

struct Answer {
  std::optional<std::string> error;
  double shortest_interval_s = 0;
  bool has_status_port = false;
  std::vector<NicSample> nics;
  NcclStatus nccl;
  std::map<std::string, Peak> peaks;  // by the device's label
  RDMA_PROBE_FIELDS(error, shortest_interval_s, has_status_port, nics, nccl, peaks)
};

}  // namespace rdma_probe::watch
