#include <numa.h>
#include <numaif.h>
#include <sys/mman.h>

#include <cstring>

#include "base/error.hpp"
#include "base/units.hpp"
#include "transport/memory.hpp"

namespace rdma_probe::transport {
namespace {

constexpr std::size_t huge_page_bytes = std::size_t{2} << 20;

// A preference, not a binding: a full NUMA node must not get the job killed.
void prefer_numa_node(void* bytes, std::size_t size, int node) {
  if (numa_available() < 0 || numa_bitmask_isbitset(numa_all_nodes_ptr, node) == 0) return;
  const std::unique_ptr<bitmask, void (*)(bitmask*)> mask(numa_allocate_nodemask(), numa_bitmask_free);
  numa_bitmask_setbit(mask.get(), node);
  mbind(bytes, size, MPOL_PREFERRED, mask->maskp, mask->size + 1, 0);
}

class HostMemory final : public Memory {
 public:
  HostMemory(std::size_t size, std::optional<int> numa_node, bool hugepages)
      : size_(hugepages ? round_up(size, huge_page_bytes) : size) {
    void* mapped = mmap(nullptr, size_, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | (hugepages ? MAP_HUGETLB : 0), -1, 0);
    if (mapped == MAP_FAILED) {
      throw Error("cannot allocate {}: {}; {}", format_size(size_), errno_text(errno),
                  hugepages ? "reserve huge pages with sysctl vm.nr_hugepages, or drop hugepages"
                            : "ask Slurm for more memory, or lower the size");
    }
    bytes_ = static_cast<std::byte*>(mapped);
    if (numa_node) prefer_numa_node(bytes_, size_, *numa_node);
    std::memset(bytes_, 0, size_);
  }
  HostMemory(const HostMemory&) = delete;
  HostMemory& operator=(const HostMemory&) = delete;
  ~HostMemory() override { munmap(bytes_, size_); }

  std::uint64_t address() const override { return reinterpret_cast<std::uintptr_t>(bytes_); }
  std::byte* host_bytes() const override { return bytes_; }

  std::optional<int> numa_node() const override {
    int node = -1;
    if (get_mempolicy(&node, nullptr, 0, bytes_, MPOL_F_NODE | MPOL_F_ADDR) != 0) return std::nullopt;
    return node;
  }

  void store(std::size_t offset, std::span<const std::byte> bytes) override {
    std::memcpy(bytes_ + offset, bytes.data(), bytes.size());
  }
  void load(std::size_t offset, std::span<std::byte> bytes) const override {
    std::memcpy(bytes.data(), bytes_ + offset, bytes.size());
  }

  Registration register_with(const Device& device) override {
    auto region = register_relaxed_if_accepted(
        device, [&](unsigned access) { return ibv_reg_mr_iova2(device.domain(), bytes_, size_, address(), access); });
    if (region) return {std::move(region)};
    throw Error("cannot register {} with {}: {}", format_size(size_), device.name(), explain_resource_error(errno));
  }

 private:
  std::size_t size_;
  std::byte* bytes_ = nullptr;
};

}  // namespace

std::unique_ptr<Memory> allocate_host_memory(std::size_t bytes, std::optional<int> numa_node, bool hugepages) {
  return std::make_unique<HostMemory>(bytes, numa_node, hugepages);
}

}  // namespace rdma_probe::transport
