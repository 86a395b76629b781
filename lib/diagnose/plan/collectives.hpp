#pragma once

#include "fabric/fabric.hpp"

namespace rdma_probe::plan {

// The communicators to run next, or none when there is nothing more to learn. A healthy job has one round inside its
// nodes, one on its rails and one of all its ranks.
std::vector<Communicator> next_communicators(const fabric::Fabric& fabric, const std::vector<Conclusion>& conclusions);

}  // namespace rdma_probe::plan
