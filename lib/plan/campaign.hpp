#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "model/assessment.hpp"
#include "model/inventory.hpp"

namespace rdma_probe::plan {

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
  std::optional<std::uint32_t> max_concurrent;
  bool bidirectional = false;
  bool gpu_memory = false;
  // The user fixed iterations, depth, MTU, completion mode or the like, so the line rate is no fair yardstick.
  bool hand_tuned = false;
};

// The runner takes reach checks first, all at once; then latency; then bandwidth. Latency and bandwidth measurements
// start in the order given and overlap where they share no NIC and their nodes have cores to spare.
struct Round {
  std::vector<Measurement> measurements;
  std::optional<std::uint32_t> max_concurrent;  // over the whole fabric; reach checks are exempt
};

// One outcome per measurement, in order, each on fresh queue pairs. Once an agent is lost or the run is interrupted,
// the measurements concerned fail at once with that kind.
using RunRound = std::function<std::vector<Outcome>(const Round&)>;

// Plans rounds, has them run, retests suspects and judges. It knows nothing of sockets or verbs.
// Whatever cannot be tested is a verdict with reasons; it throws UsageError only for settings that cannot apply.
Assessment assess_fabric(const PlanSettings& settings, const std::vector<Inventory>& nodes, const RunRound& run_round);

}  // namespace rdma_probe::plan
