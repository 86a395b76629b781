#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "transport/dmabuf.hpp"
#include "transport/hip_runtime.hpp"
#include "transport/memory.hpp"

namespace rdma_probe::transport {
namespace {

// ROCm carves smaller allocations out of a block that they share, and would lend the NIC all of it.
constexpr std::size_t rocm_block_bytes = std::size_t{2} << 20;

class RocmMemory final : public Memory {
 public:
  RocmMemory(std::size_t size, int ordinal) : ordinal_(ordinal), size_(round_up(size, rocm_block_bytes)) {
    enter();
    hip_.check(hip_.allocate(&pointer_, size_), "allocate GPU memory");
  }
  RocmMemory(const RocmMemory&) = delete;
  RocmMemory& operator=(const RocmMemory&) = delete;
  ~RocmMemory() override { hip_.free(pointer_); }

  std::uint64_t address() const override { return reinterpret_cast<std::uint64_t>(pointer_); }
  std::byte* host_bytes() const override { return nullptr; }
  std::optional<int> numa_node() const override { return std::nullopt; }

  void store(std::size_t offset, std::span<const std::byte> bytes) override {
    enter();
    hip_.check(hip_.copy(at(offset), bytes.data(), bytes.size(), HipRuntime::host_to_device), "copy to the GPU");
    hip_.check(hip_.synchronize(), "finish a copy to the GPU");
  }

  void load(std::size_t offset, std::span<std::byte> bytes) const override {
    enter();
    hip_.check(hip_.copy(bytes.data(), at(offset), bytes.size(), HipRuntime::device_to_host), "copy from the GPU");
  }

  Registration register_with(const Device& device) override {
    std::string dmabuf_problem;
    if (auto region = register_dmabuf(device, dmabuf_problem)) return {std::move(region), "dmabuf"};
    auto region = register_relaxed_if_accepted(
        device, [&](unsigned access) { return ibv_reg_mr_iova2(device.domain(), pointer_, size_, address(), access); });
    if (region) return {std::move(region), "peer-memory"};
    throw Error(
        "cannot register GPU memory with {}. dmabuf: {} (it needs ROCm 5.6 and Linux 5.12, or later). Peer memory: {} "
        "(it needs AMD's own amdgpu module, and an RDMA stack that takes peer-memory clients)",
        device.name(), dmabuf_problem, explain_resource_error(errno));
  }

 private:
  // The current GPU belongs to a thread, and each measurement has a new one.
  void enter() const { hip_.check(hip_.set_device(ordinal_), "open the GPU"); }
  void* at(std::size_t offset) const { return static_cast<std::byte*>(pointer_) + offset; }

  Owned<ibv_mr> register_dmabuf(const Device& device, std::string& problem) {
    int fd = -1;
    std::uint64_t offset = 0;
    if (hip_.export_dmabuf == nullptr || hip_.export_dmabuf(pointer_, size_, &fd, &offset) != 0) {
      problem = "the GPU's driver does not offer it";
      return nullptr;
    }
    const Descriptor exported(fd);
    return register_dmabuf_range(device, {.fd = fd, .offset = offset, .bytes = size_, .address = address()}, problem);
  }

  const HipRuntime& hip_ = hip_runtime();
  int ordinal_;
  std::size_t size_;
  void* pointer_ = nullptr;
};

}  // namespace

std::unique_ptr<Memory> allocate_rocm_memory(std::size_t bytes, int ordinal) {
  return std::make_unique<RocmMemory>(bytes, ordinal);
}

}  // namespace rdma_probe::transport
