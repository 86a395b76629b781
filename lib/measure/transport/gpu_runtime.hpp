#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/fields.hpp"

namespace rdma_probe::transport {

// Each is loaded and started on first use, so that nodes without it run the same binary.
enum class GpuRuntime : std::uint8_t { cuda, rocm };
RDMA_PROBE_ENUM_NAMES(GpuRuntime, "cuda", "rocm")

// One of the step's GPUs, as its runtime counts them.
struct GpuId {
  GpuRuntime runtime = GpuRuntime::cuda;
  int ordinal = 0;
};

// The PCI addresses of the step's GPUs by ordinal, spelt as sysfs spells them. Throws without a driver or a GPU.
std::vector<std::string> step_gpu_addresses(GpuRuntime runtime);
// A GPU stays open until the process ends. This only spares its first buffer the wait.
void open_gpu(GpuId gpu);
[[noreturn]] void throw_no_gpu();

}  // namespace rdma_probe::transport
