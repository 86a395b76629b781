#include "transport/gpu_memory.hpp"

#include <dlfcn.h>

#include "base/error.hpp"
#include "base/text.hpp"

namespace rdma_probe::transport {

Registration GpuMemory::register_with(const Device& device) {
  // Looked up at run time, so that the same program starts with an older libibverbs.
  using Register = ibv_mr*(ibv_pd*, std::uint64_t offset, std::size_t bytes, std::uint64_t iova, int fd, int access);
  auto* const reg_dmabuf_mr = reinterpret_cast<Register*>(dlsym(RTLD_DEFAULT, "ibv_reg_dmabuf_mr"));
  Dmabuf dmabuf = export_dmabuf();
  if (dmabuf.file && reg_dmabuf_mr == nullptr) dmabuf.problem = "this node's libibverbs is older than rdma-core 34";
  if (dmabuf.file && reg_dmabuf_mr != nullptr) {
    auto region = register_relaxed_if_accepted(device, [&](unsigned access) {
      return reg_dmabuf_mr(device.domain(), dmabuf.offset, bytes_, address_, dmabuf.file.get(),
                           static_cast<int>(access));
    });
    if (region) return {std::move(region), "dmabuf"};
    dmabuf.problem = explain_resource_error(errno);
  }
  auto region = register_relaxed_if_accepted(device, [&](unsigned access) {
    return ibv_reg_mr_iova2(device.domain(), reinterpret_cast<void*>(address_), bytes_, address_, access);
  });
  if (region) return {std::move(region), "peer-memory"};
  throw Error("cannot register GPU memory with {}{}", device.name(),
              advice(device, dmabuf.problem, explain_resource_error(errno)));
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

std::unique_ptr<Memory> allocate_gpu_memory(std::size_t bytes, GpuId gpu) {
  return (gpu.runtime == GpuRuntime::cuda ? allocate_cuda_memory : allocate_rocm_memory)(bytes, gpu.ordinal);
}

void throw_no_gpu() { throw Error("the step has no GPU; ask for one with --gpus-per-node or --gres"); }

}  // namespace rdma_probe::transport
