#pragma once

#include <infiniband/verbs.h>

#include <optional>

#include "model/nic.hpp"

// ConnectX-8 can have a second PCI function under its GPU's own switch, which NVIDIA calls Data Direct.
namespace rdma_probe::transport {

// Absent too where libmlx5 is older than rdma-core 54.
std::optional<PciFunction> find_data_direct(const Nic& nic, ibv_context* context);
// Whether the kernel drives any such function.
bool node_has_data_direct();
// Like ibv_reg_dmabuf_mr, for a device that has one.
ibv_mr* register_data_direct(ibv_pd* domain, std::uint64_t offset, std::size_t bytes, std::uint64_t iova, int fd,
                             int access);

}  // namespace rdma_probe::transport
