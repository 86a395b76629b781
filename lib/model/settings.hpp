#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/measurement.hpp"

namespace rdma_probe {
inline namespace model {

enum class Mode : std::uint8_t { pair, matrix, scan, full, soak, nccl };
RDMA_PROBE_ENUM_NAMES(Mode, "pair", "matrix", "scan", "full", "soak", "nccl")

enum class SoakPattern : std::uint8_t { permutation, incast, all_to_all };
RDMA_PROBE_ENUM_NAMES(SoakPattern, "permutation", "incast", "all-to-all")

struct SoakSettings {
  SoakPattern pattern = SoakPattern::permutation;
  double duration_s = 60;
  RDMA_PROBE_FIELDS(pattern, duration_s)
};

// The user's choices that bear on what is measured and how it is judged.
struct PlanSettings {
  std::optional<Mode> mode;                // by default pair up to two nodes, scan above
  std::optional<Transport> transport;      // by default chosen from the NICs
  std::vector<Test> tests;                 // empty: write_bw and read_lat, or the nearest that the transport has
  std::vector<std::uint64_t> sizes_bytes;  // empty: each test's default
  std::optional<std::uint32_t> qps;        // absent: 1, raised before a link is judged slow
  std::vector<std::string> devices;        // NAME, NAME:PORT, ^NAME
  std::optional<int> port;                 // only this port of each device
  std::vector<std::string> netdevs;
  std::optional<int> gid_index;
  std::optional<double> min_gbps;
  std::optional<double> max_latency_us;
  std::optional<std::uint32_t> rails;  // how many good NICs each node must have
  std::optional<std::uint32_t> max_concurrent;
  std::optional<std::uint16_t> paths;  // flows to try between distant peers; absent: enough, on routed Ethernet
  bool bidirectional = false;
  bool gpu_memory = false;
  bool verify = false;  // not stored, since it does not bear on the judging
  // The user fixed iterations, depth, MTU, completion mode or the like, so the line rate is no fair yardstick.
  bool hand_tuned = false;
  std::optional<SoakSettings> soak;  // in that mode
  RDMA_PROBE_FIELDS(mode, transport, tests, sizes_bytes, qps, devices, port, netdevs, gid_index, min_gbps,
                    max_latency_us, rails, max_concurrent, paths, bidirectional, gpu_memory, hand_tuned, soak)
};

}  // namespace model
}  // namespace rdma_probe
