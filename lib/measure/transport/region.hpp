#pragma once

#include "transport/memory.hpp"

namespace rdma_probe::transport {

struct RegionPlace {
  std::optional<GpuId> gpu;  // absent for host memory
  std::optional<int> numa_node;
  bool hugepages = false;
  std::vector<GpuMethod> gpu_methods;  // in the order in which to try them
};

// Registered memory: a source area that is sent from, a target area that is received into, and a page for signals.
class Region {
 public:
  static constexpr std::size_t source_offset = 0;

  // Without a device the memory is not registered, which is all that TCP needs.
  Region(const Device* device, std::size_t area_bytes, const RegionPlace& place);

  Memory& memory() const { return *memory_; }
  const ibv_mr& keys() const { return *registration_.region; }
  GpuMethod method() const { return registration_.method; }
  std::size_t area_bytes() const { return area_bytes_; }
  std::size_t target_offset() const { return area_bytes_; }
  std::size_t signal_offset() const { return 2 * area_bytes_; }

 private:
  std::size_t area_bytes_;
  std::unique_ptr<Memory> memory_;
  Registration registration_;
};

}  // namespace rdma_probe::transport
