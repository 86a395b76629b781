#pragma once

#include "agent/local_node.hpp"
#include "protocol/wire.hpp"
#include "transport/rendezvous.hpp"

namespace rdma_probe::agent {

// Carries out this node's end of a measurement on the calling thread, which it may bind. A failure is a value.
Outcome perform_task(const protocol::Task& task, LocalNode& node, transport::Rendezvous& rendezvous);

}  // namespace rdma_probe::agent
