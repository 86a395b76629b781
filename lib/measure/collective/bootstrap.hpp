#pragma once

#include "base/descriptor.hpp"
#include "protocol/nccl.hpp"

// Connects across the bootstrap interface as NCCL does: to a port that the kernel chose, by the route that it chooses.
namespace rdma_probe::collective {

// Sets the port, or leaves it 0 where the address cannot be used. The kernel answers callers by itself.
Descriptor listen_for_calls(Bootstrap& bootstrap);
// Why each peer could not be reached. They are all called at once.
std::vector<std::optional<std::string>> call_peers(const Bootstrap& own,
                                                   const std::vector<protocol::BootstrapPeer>& peers, Duration limit);

}  // namespace rdma_probe::collective
