#include <fcntl.h>
#include <unistd.h>

#include <string>

#include "gpu.hpp"

namespace cuda_standin {

// The descriptor is the allocation's file, positioned at the start of the range. O_NONBLOCK marks one that is
// mapped over PCIe, for the stand-in of libmlx5.
extern "C" Result cuMemGetHandleForAddressRange(int* fd, Pointer address, std::size_t bytes, int type,
                                                unsigned long long flags) {
  constexpr int dma_buf_fd = 1;
  constexpr unsigned mapping_pcie = 1;
  if (!in_context()) return invalid_context;
  if (!has_trait("gpu-dmabuf") || has_trait("export-fails")) return not_supported;
  const auto allocation = allocation_of(address, bytes);
  const std::size_t page_bytes = getpagesize();
  if (!allocation || address % page_bytes != 0 || bytes % page_bytes != 0 || type != dma_buf_fd ||
      flags > mapping_pcie) {
    return invalid_value;
  }
  *fd = open(("/proc/self/fd/" + std::to_string(allocation->file)).c_str(),
             O_RDWR | O_CLOEXEC | (flags == mapping_pcie ? O_NONBLOCK : 0));
  lseek(*fd, static_cast<off_t>(allocation->offset_of(address)), SEEK_SET);
  return success;
}

}  // namespace cuda_standin
