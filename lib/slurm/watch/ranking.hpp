#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/finding.hpp"
#include "model/policy.hpp"
#include "watch/sample.hpp"

namespace rdma_probe::watch {

// Worst first. The first three are faults. A job's own pattern of traffic can cause the next three.
enum class NicStatus : std::uint8_t { down, errors, lossy, resending, congested, slow, unknown, ok, idle };
RDMA_PROBE_ENUM_NAMES(NicStatus, "down", "errors", "lossy", "resending", "congested", "slow", "unknown", "ok", "idle")

constexpr bool is_fault(NicStatus status) {
  return status == NicStatus::down || status == NicStatus::errors || status == NicStatus::lossy;
}

struct RankedNic {
  std::string node;
  std::string device;
  int port = 1;
  NicStatus status = NicStatus::ok;
  std::optional<std::string> reason;
  std::optional<EventCount> errors;
  std::optional<EventCount> retries;
  std::optional<double> loss_percent;
  std::optional<double> peer_loss_percent;  // the median of like NICs that carry traffic
  std::optional<EventCount> pause_frames;
  std::optional<double> send_gbps;
  std::optional<double> receive_gbps;
  std::optional<double> peer_percent;  // of the median throughput of this device on the job's nodes
  node::CounterValues counters;
  std::vector<std::string> notes;
  RDMA_PROBE_FIELDS(node, device, port, status, reason, errors, retries, loss_percent, peer_loss_percent, pause_frames,
                    send_gbps, receive_gbps, peer_percent, counters, notes)
};

struct Ranking {
  std::string job;
  double interval_s = 0;
  std::size_t node_count = 0;  // that reported
  std::vector<RankedNic> nics;
  std::vector<AbsentNode> absent_nodes;
  Verdict verdict = Verdict::untested;  // healthy needs every node and NIC to have answered, and some traffic
  std::string schema = "rdma-probe-watch/1";
  RDMA_PROBE_FIELDS(schema, job, interval_s, verdict, absent_nodes, nics)

  std::size_t count(NicStatus status) const;
};

Ranking rank_nics(const JobSample& sample, const Policy& policy);

// With at most `most_rows` NICs, and a bounded number of other lines.
std::string screen_text(const Ranking& ranking, std::size_t most_rows);

}  // namespace rdma_probe::watch
