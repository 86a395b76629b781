#pragma once

#include "base/deadline.hpp"
#include "watch/sample.hpp"

namespace rdma_probe::watch {

struct Reading {
  node::CounterSnapshot counters;
  Clock::time_point began;
  Clock::time_point ended;
};

// The least time between two readings in which this port's counters give a true rate.
Duration shortest_interval(const node::CounterSnapshot& counters);
// What a NIC did between two readings. One that is absent did not come in time.
NicSample sample_between(const Nic& nic, const std::optional<Reading>& before, const std::optional<Reading>& after);
bool counts_pause_frames(std::string_view counter);

}  // namespace rdma_probe::watch
