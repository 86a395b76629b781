#pragma once

#include "watch/reach.hpp"

namespace rdma_probe::watch {

enum class HangCause : std::uint8_t { network, rank_stuck, unknown };
RDMA_PROBE_ENUM_NAMES(HangCause, "network", "rank-stuck", "unknown")

// NCCL's ranks wait, and do not move.
struct Hang {
  HangCause cause = HangCause::unknown;
  std::vector<AwaitedRank> ranks;
  std::string nodes;  // a host list of those at fault, or empty
  std::string reason;
  RDMA_PROBE_FIELDS(cause, ranks, nodes, reason)
};

// NCCL shows a cut link and a stopped process alike, and the reach checks tell them apart.
std::optional<Hang> explain_hang(const JobSample& sample, const JobNics& nics, const std::vector<Reach>& reach);

}  // namespace rdma_probe::watch
