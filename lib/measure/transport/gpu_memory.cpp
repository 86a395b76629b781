#include "transport/gpu_memory.hpp"

#include <dlfcn.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "transport/mlx5_library.hpp"

namespace rdma_probe::transport {

Owned<ibv_mr> GpuMemory::register_dmabuf(const Device& device, bool data_direct, std::string& problem) const {
  // Looked up at run time, so that the same program starts with an older libibverbs.
  auto* const reg_dmabuf_mr =
      data_direct ? register_data_direct
                  : reinterpret_cast<decltype(register_data_direct)*>(dlsym(RTLD_DEFAULT, "ibv_reg_dmabuf_mr"));
  const Dmabuf dmabuf = export_dmabuf(data_direct);
  problem = dmabuf.file ? "this node's libibverbs is older than rdma-core 34" : dmabuf.problem;
  if (!dmabuf.file || reg_dmabuf_mr == nullptr) return nullptr;
  auto region = register_relaxed_if_accepted(device, [&](unsigned access) {
    return reg_dmabuf_mr(device.domain(), dmabuf.offset, bytes_, address_, dmabuf.file.get(), static_cast<int>(access));
  });
  if (!region) problem = explain_resource_error(errno);
  return region;
}

Owned<ibv_mr> GpuMemory::register_peer_memory(const Device& device, std::string& problem) const {
  auto region = register_relaxed_if_accepted(device, [&](unsigned access) {
    return ibv_reg_mr_iova2(device.domain(), reinterpret_cast<void*>(address_), bytes_, address_, access);
  });
  if (!region) problem = explain_resource_error(errno);
  return region;
}

Registration GpuMemory::register_with(const Device& device) {
  std::string dmabuf = "NCCL_DMABUF_ENABLE turns it off";
  std::string peer_memory;
  for (const GpuMethod method : methods) {
    auto region = method == GpuMethod::peer_memory ? register_peer_memory(device, peer_memory)
                                                   : register_dmabuf(device, method == GpuMethod::data_direct, dmabuf);
    if (region) return {std::move(region), method};
  }
  if (methods == std::vector{GpuMethod::data_direct}) {
    throw NoGpuDirect("cannot register GPU memory with {} through Data Direct: {}; see `rdma_topo check`",
                      device.name(), dmabuf);
  }
  throw NoGpuDirect("cannot register GPU memory with {}{}", device.name(), advice(device, dmabuf, peer_memory));
}

std::vector<std::string> step_gpu_addresses(GpuRuntime runtime) {
  std::vector<std::string> addresses = runtime == GpuRuntime::cuda ? cuda_bus_ids() : hip_bus_ids();
  if (addresses.empty()) throw_no_gpu();
  for (std::string& address : addresses) {
    address = to_lower(address);
    while (address.starts_with('0') && address.find(':') > 4) address.erase(0, 1);
  }
  return addresses;
}

std::unique_ptr<Memory> allocate_gpu_memory(std::size_t bytes, GpuId gpu, std::vector<GpuMethod> methods) {
  auto memory = (gpu.runtime == GpuRuntime::cuda ? allocate_cuda_memory : allocate_rocm_memory)(bytes, gpu.ordinal);
  memory->methods = std::move(methods);
  return memory;
}

void open_gpu(GpuId gpu) { allocate_gpu_memory(1, gpu, {}); }

void throw_no_gpu() { throw Error("the step has no GPU; ask for one with --gpus-per-node or --gres"); }

}  // namespace rdma_probe::transport
