#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "model/policy.hpp"
#include "watch/job_nics.hpp"

namespace rdma_probe::watch {

// Of the TCP packets that one NIC sent, and that the job's other nodes sent to it.
struct TcpLoss {
  std::uint64_t lost_packets = 0;
  double share = 0;  // in its worse direction
  // The same, without the losses that the other end accounts for.
  std::uint64_t own_lost_packets = 0;
  double own_share = 0;
  std::size_t lossy_partners = 0;
  std::optional<std::size_t> worst_partner;
};

// Only a sender counts a loss, whichever end caused it. A lossy flow is not held against an end that is clean with
// others in that direction, nor against the one with fewer lossy partners. Absent for a NIC without known flows.
std::vector<std::optional<TcpLoss>> tcp_losses(const JobNics& nics, const Policy& policy);

}  // namespace rdma_probe::watch
