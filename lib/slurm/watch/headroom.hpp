#pragma once

#include "watch/job_nics.hpp"

// In lock step every NIC moves at the slowest one's pace. A burst on top of the job's traffic fills a port, whose
// counters then show how much it can carry, however the two share it.
namespace rdma_probe::watch {

struct Headroom {
  enum class Standing : std::uint8_t { unproved, good, suspect, slow };

  Standing standing = Standing::unproved;
  // These are for sending and for receiving.
  std::array<double, 2> peak_gbps{};
  std::array<bool, 2> falls_short{true, true};
  std::optional<double> share;  // of what good NICs carry, in its worse direction
  std::string why_unproved = "no burst was sent";
};

// In the order of the group's NICs.
std::vector<Headroom> judge_headroom(const BurstGroup& group, const JobNics& nics, const Policy& policy);

}  // namespace rdma_probe::watch
