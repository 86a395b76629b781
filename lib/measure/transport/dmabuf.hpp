#pragma once

#include <string>

#include "transport/device.hpp"

namespace rdma_probe::transport {

// The part of a dmabuf to register, and the address by which peers will know it.
struct DmabufRange {
  int fd = -1;
  std::uint64_t offset = 0;
  std::size_t bytes = 0;
  std::uint64_t address = 0;
};

// Null, with the reason in `problem`, where the device or libibverbs cannot do it.
Owned<ibv_mr> register_dmabuf_range(const Device& device, const DmabufRange& range, std::string& problem);

}  // namespace rdma_probe::transport
