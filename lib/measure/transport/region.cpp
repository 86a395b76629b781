#include "transport/region.hpp"

namespace rdma_probe::transport {

Region::Region(const Device* device, std::size_t area_bytes, const RegionPlace& place) {
  constexpr std::size_t page_bytes = 4096;
  area_bytes_ = round_up(area_bytes, page_bytes);
  const std::size_t bytes = signal_offset() + page_bytes;
  memory_ = place.gpu ? allocate_gpu_memory(bytes, *place.gpu, place.gpu_methods)
                      : allocate_host_memory(bytes, place.numa_node, place.hugepages);
  if (device != nullptr) registration_ = memory_->register_with(*device);
}

}  // namespace rdma_probe::transport
