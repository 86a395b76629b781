#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace rdma_probe::transport {

// The part of AMD's HIP that we use, declared here so that ROCm is not needed to build.
struct HipRuntime {
  using Result = int;
  static constexpr int host_to_device = 1;
  static constexpr int device_to_host = 2;

  Result (*init)(unsigned) = nullptr;
  const char* (*error_string)(Result) = nullptr;
  Result (*device_count)(int*) = nullptr;
  Result (*device_bus_id)(char*, int, int) = nullptr;
  Result (*set_device)(int) = nullptr;
  Result (*synchronize)() = nullptr;
  Result (*allocate)(void**, std::size_t) = nullptr;
  Result (*free)(void*) = nullptr;
  Result (*copy)(void*, const void*, std::size_t, int) = nullptr;
  // Of the HSA runtime under HIP; null before ROCm 5.6.
  int (*export_dmabuf)(const void*, std::size_t, int*, std::uint64_t*) = nullptr;

  void check(Result result, const char* doing) const;
};

// Loads and starts the runtime on first use. Throws when there is none, or no GPU in the step.
const HipRuntime& hip_runtime();
// The PCI addresses of the step's GPUs, by HIP ordinal.
std::vector<std::string> hip_bus_ids();

}  // namespace rdma_probe::transport
