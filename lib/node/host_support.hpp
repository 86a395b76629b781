#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/fields.hpp"
#include "base/files.hpp"

namespace rdma_probe::node {

// This process's limits on locked memory; absent is unlimited.
struct MemlockLimits {
  std::optional<std::uint64_t> soft_bytes;
  std::optional<std::uint64_t> hard_bytes;
};
MemlockLimits memlock_limits();
// "64 KiB" or "unlimited".
std::string describe_memlock(std::optional<std::uint64_t> limit_bytes);

// What the kernel offers for RDMA to and from GPU memory.
struct GpuDirectSupport {
  bool gdrcopy = false;
  bool peer_memory = false;
  std::optional<std::string> peer_memory_module;
  std::optional<bool> dmabuf;  // both the kernel and a loaded GPU driver can; absent where the kernel is unknown
  RDMA_PROBE_FIELDS(gdrcopy, peer_memory, peer_memory_module, dmabuf)
};
GpuDirectSupport gpu_direct_support(const Path& sysroot = "/");

}  // namespace rdma_probe::node
