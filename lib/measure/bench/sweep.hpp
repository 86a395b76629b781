#pragma once

#include <functional>

#include "bench/end.hpp"

// A sweep opens many flows between two NICs and loads them in turn, so that they never meet each other.
namespace rdma_probe::bench {

// A burst lasts for at least `least` and one message of the sweep's size. It stalls after `silence`.
struct BurstLimits {
  Duration least;
  Duration silence;
};
BurstLimits burst_limits(const End& end, Duration least);

// Fills in the outcome's flows from the link's labels.
void list_flows(const End& end, const std::function<bool(std::size_t flow)>& opened);
// The few whose only burst did worst. They get two more, since most have just met another flow or a busy host.
std::vector<std::size_t> flows_to_repeat(const std::vector<FlowResult>& flows);
// The client's part. A flow that has stalled gets no more bursts.
void load_flows(const End& end, const std::function<Burst(std::size_t flow)>& burst);

void sweep_tcp(const End& end);
void sweep_verbs(const End& end);

}  // namespace rdma_probe::bench
