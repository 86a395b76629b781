#pragma once

#include "bench/end.hpp"
#include "bench/waiter.hpp"
#include "transport/tcp_link.hpp"

namespace rdma_probe::bench {

void verify_verbs(const End& end, transport::VerbsLink& link, Waiter& waiter);
void measure_verbs_bandwidth(const End& end, transport::VerbsLink& link, Waiter& waiter);
void measure_verbs_latency(const End& end, transport::VerbsLink& link, Waiter& waiter);
// Takes what the client sends and answers its fences, until it stops.
void receive_verbs(transport::VerbsLink& link, Waiter& waiter);
void measure_tcp_bandwidth(const End& end, transport::TcpLink& link);
void run_tcp_end(const End& end);

}  // namespace rdma_probe::bench
