#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace rdma_probe::transport {

// The part of the CUDA driver API that we use, declared here so that no toolkit is needed to build.
struct CudaDriver {
  using Result = int;
  using Pointer = unsigned long long;
  using Context = void*;
  static constexpr int attribute_gpu_direct_rdma_supported = 116;
  static constexpr int attribute_dma_buf_supported = 124;
  static constexpr int pointer_attribute_sync_memops = 6;
  static constexpr int range_handle_dma_buf_fd = 1;

  Result (*init)(unsigned) = nullptr;
  Result (*error_string)(Result, const char**) = nullptr;
  Result (*device_count)(int*) = nullptr;
  Result (*device_at)(int*, int) = nullptr;
  Result (*device_bus_id)(char*, int, int) = nullptr;
  Result (*device_attribute)(int*, int, int) = nullptr;
  Result (*retain_context)(Context*, int) = nullptr;
  Result (*release_context)(int) = nullptr;
  Result (*set_context)(Context) = nullptr;
  Result (*synchronize)() = nullptr;
  Result (*allocate)(Pointer*, std::size_t) = nullptr;
  Result (*free)(Pointer) = nullptr;
  Result (*copy_to_device)(Pointer, const void*, std::size_t) = nullptr;
  Result (*copy_to_host)(void*, Pointer, std::size_t) = nullptr;
  Result (*set_pointer_attribute)(const void*, int, Pointer) = nullptr;
  Result (*export_range)(void*, Pointer, std::size_t, int, unsigned long long) = nullptr;  // null before CUDA 11.7

  std::string describe(Result result) const;
  void check(Result result, const char* doing) const;
};

// Loads and starts the driver on first use. Throws when there is no driver, or no GPU in the step.
const CudaDriver& cuda_driver();
// The PCI addresses of the step's GPUs, by CUDA ordinal.
std::vector<std::string> cuda_bus_ids();

}  // namespace rdma_probe::transport
