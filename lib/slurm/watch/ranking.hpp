#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/finding.hpp"
#include "model/policy.hpp"
#include "watch/hang.hpp"

namespace rdma_probe::watch {

// Worst first.
enum class NicStatus : std::uint8_t {
  down,
  unreachable,
  errors,
  lossy,
  resending,
  congested,
  slow,
  rdma_unused,
  unknown,
  ok,
  idle
};
RDMA_PROBE_ENUM_NAMES(NicStatus, "down", "unreachable", "errors", "lossy", "resending", "congested", "slow",
                      "rdma-unused", "unknown", "ok", "idle")

struct RankedNic {
  std::string node;
  std::string device;
  int port = 1;
  NicStatus status = NicStatus::ok;
  bool fault = false;  // otherwise the job's own pattern of traffic can cause the status
  std::optional<std::string> reason;
  std::optional<EventCount> errors;
  std::optional<EventCount> retries;
  std::optional<double> loss_percent;
  std::optional<double> peer_loss_percent;  // the median of like NICs that carry traffic
  std::optional<EventCount> pause_frames;
  std::optional<double> send_gbps;
  std::optional<double> receive_gbps;
  std::optional<double> peer_percent;  // of the median throughput of this device on the job's nodes
  std::optional<double> peak_gbps;     // with a burst on top of the job's traffic, in its worse direction
  std::optional<double> peak_percent;  // of what good NICs then carry
  node::CounterValues counters;
  std::vector<std::string> notes;
  RDMA_PROBE_FIELDS(node, device, port, status, fault, reason, errors, retries, loss_percent, peer_loss_percent,
                    pause_frames, send_gbps, receive_gbps, peer_percent, peak_gbps, peak_percent, counters, notes)
};

struct Ranking {
  std::string job;
  double interval_s = 0;
  std::size_t node_count = 0;  // that reported
  std::vector<RankedNic> nics;
  std::vector<AbsentNode> absent_nodes;
  Verdict verdict = Verdict::untested;
  std::optional<std::string> reason;  // why it is untested
  std::optional<Hang> hang;
  std::string schema = "rdma-probe-watch/1";
  RDMA_PROBE_FIELDS(schema, job, interval_s, verdict, reason, hang, absent_nodes, nics)

  std::size_t count(NicStatus status) const;
};

Ranking rank_nics(const JobSample& sample, const Policy& policy);

// With at most `most_rows` NICs, and a bounded number of other lines.
std::string screen_text(const Ranking& ranking, std::size_t most_rows);

}  // namespace rdma_probe::watch
