#pragma once

#include "bench/end.hpp"
#include "bench/waiter.hpp"

namespace rdma_probe {

void verify_verbs(const End& end, VerbsLink& link, Waiter& waiter);
void measure_verbs_bandwidth(const End& end, VerbsLink& link, Waiter& waiter);
void measure_verbs_latency(const End& end, VerbsLink& link, Waiter& waiter);
// Takes what the client sends and answers its fences, until it stops.
void receive_verbs(VerbsLink& link, Waiter& waiter);
void run_tcp_end(const End& end);

}  // namespace rdma_probe
