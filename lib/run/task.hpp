#pragma once

#include "run/local_node.hpp"
#include "run/wire.hpp"
#include "transport/rendezvous.hpp"

namespace rdma_probe {

// Carries out this node's end of a measurement on the calling thread, which it may bind. A failure is a value.
Outcome perform_task(const Task& task, LocalNode& node, Rendezvous& rendezvous);

}  // namespace rdma_probe
