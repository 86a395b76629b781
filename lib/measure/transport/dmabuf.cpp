#include "transport/dmabuf.hpp"

#include <dlfcn.h>

#include <cerrno>

#include "transport/memory.hpp"

namespace rdma_probe::transport {

Owned<ibv_mr> register_dmabuf_range(const Device& device, const DmabufRange& range, std::string& problem) {
  // Looked up at run time, so that the same program starts with an older libibverbs.
  using Register = ibv_mr*(ibv_pd*, std::uint64_t offset, std::size_t bytes, std::uint64_t iova, int fd, int access);
  auto* const reg_dmabuf_mr = reinterpret_cast<Register*>(dlsym(RTLD_DEFAULT, "ibv_reg_dmabuf_mr"));
  if (reg_dmabuf_mr == nullptr) {
    problem = "this node's libibverbs is older than rdma-core 34";
    return nullptr;
  }
  auto region = register_relaxed_if_accepted(device, [&](unsigned access) {
    return reg_dmabuf_mr(device.domain(), range.offset, range.bytes, range.address, range.fd, static_cast<int>(access));
  });
  if (!region) problem = explain_resource_error(errno);
  return region;
}

}  // namespace rdma_probe::transport
