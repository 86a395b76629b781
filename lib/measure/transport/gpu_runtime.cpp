#include "transport/gpu_runtime.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "transport/cuda_driver.hpp"
#include "transport/hip_runtime.hpp"
#include "transport/memory.hpp"

namespace rdma_probe::transport {

std::vector<std::string> step_gpu_addresses(GpuRuntime runtime) {
  std::vector<std::string> addresses = runtime == GpuRuntime::cuda ? cuda_bus_ids() : hip_bus_ids();
  if (addresses.empty()) throw_no_gpu();
  for (std::string& address : addresses) {
    address = to_lower(address);
    while (address.starts_with('0') && address.find(':') > 4) address.erase(0, 1);
  }
  return addresses;
}

std::unique_ptr<Memory> allocate_gpu_memory(std::size_t bytes, GpuId gpu) {
  return (gpu.runtime == GpuRuntime::cuda ? allocate_cuda_memory : allocate_rocm_memory)(bytes, gpu.ordinal);
}

void throw_no_gpu() { throw Error("the step has no GPU; ask for one with --gpus-per-node or --gres"); }

}  // namespace rdma_probe::transport
