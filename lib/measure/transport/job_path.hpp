#pragma once

#include "node/nccl_settings.hpp"
#include "transport/link_spec.hpp"

namespace rdma_probe::transport {

// Makes this node's links take the job's own path, as far as `link` leaves that open, and records it in `inventory`.
void follow_nccl_settings(const node::NcclSettings& nccl, LinkSettings& link, Inventory& inventory);

}  // namespace rdma_probe::transport
