// The two calls of libmlx5 that Data Direct needs, as rdma-core's manual pages and the kernel's driver have them. It is
// preloaded beside the verbs stand-in, whose devices it uses.

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <fstream>

#include "objects.hpp"

using namespace verbs_standin;

namespace {

std::string data_direct_path(const ibv_context* context) {
  std::string path;
  std::ifstream(std::string("/sys/class/infiniband/") + context->device->name + "/standin-data-direct") >> path;
  return path;
}

}  // namespace

extern "C" {

int mlx5dv_get_data_direct_sysfs_path(ibv_context* context, char* buffer, std::size_t room) {
  if (std::getenv("MLX5_STANDIN_TOO_OLD") != nullptr) return EOPNOTSUPP;
  const std::string path = data_direct_path(context);
  if (path.empty()) return ENODEV;
  if (path.size() >= room) return ENOSPC;
  std::memcpy(buffer, path.c_str(), path.size() + 1);
  return 0;
}

// The CUDA stand-in marks a descriptor that is mapped over PCIe with O_NONBLOCK.
ibv_mr* mlx5dv_reg_dmabuf_mr(ibv_pd* domain, std::uint64_t offset, std::size_t bytes, std::uint64_t iova, int fd,
                             int access, int mlx5_access) {
  constexpr int access_data_direct = 1;
  const bool direct = mlx5_access == access_data_direct;
  if (direct && (data_direct_path(domain->context).empty() || iova % getpagesize() != 0 ||
                 (fcntl(fd, F_GETFL) & O_NONBLOCK) == 0)) {
    refuse(EINVAL, "Data Direct without such a function, a whole page, or a mapping over PCIe");
    return nullptr;
  }
  ibv_mr* region = ibv_reg_dmabuf_mr(domain, offset, bytes, iova, fd, access);
  if (region != nullptr) fabric().regions.at(region->lkey).data_direct = direct;
  return region;
}

}  // extern "C"
