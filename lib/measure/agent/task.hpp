#pragma once

#include "agent/local_node.hpp"
#include "protocol/wire.hpp"
#include "transport/rendezvous.hpp"

namespace rdma_probe::agent {

// Carries out this node's end of a measurement on the calling thread, which it may bind. A failure is a value.
Outcome perform_task(const protocol::Task& task, Clock::time_point arrived_at, LocalNode& node,
                     transport::Rendezvous& rendezvous, const std::function<void(const Samples&)>& deliver_samples);

}  // namespace rdma_probe::agent
