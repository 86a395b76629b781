#pragma once

#include <functional>

#include "node/nccl_settings.hpp"
#include "transport/device.hpp"
#include "transport/gpu_runtime.hpp"
#include "transport/link_spec.hpp"

namespace rdma_probe::transport {

// Makes this node's links take the job's own path, as far as `link` leaves that open, and records it in `inventory`.
void follow_nccl_settings(const node::NcclSettings& nccl, LinkSettings& link, Inventory& inventory);

// Places the GPUs and NICs as NCCL sees them: with Data Direct, and as its topology file has them. `device_of` gives
// the open device of one of `model.nics`, or null. Says what could not be followed, if anything.
std::optional<std::string> follow_nccl_layout(const node::NcclSettings& nccl, node::NodeModel& model,
                                              const std::function<const Device*(std::size_t nic)>& device_of);
// The ways in which the job's library lends a GPU's memory to a NIC, in its order. RCCL comes to the last only if
// NCCL_DMABUF_ENABLE is set.
std::vector<GpuMethod> gpu_methods_of_job(const node::NcclSettings& nccl, GpuRuntime runtime, bool data_direct);

}  // namespace rdma_probe::transport
