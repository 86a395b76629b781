#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "transport/cuda_driver.hpp"
#include "transport/dmabuf.hpp"
#include "transport/memory.hpp"

namespace rdma_probe::transport {
namespace {

// Both methods pin whole pages of up to this size, and cuMemAlloc promises no such alignment.
constexpr std::size_t pinned_page_bytes = std::size_t{64} << 10;
// Smaller allocations are carved out of a block that they share, and would be pinned together.
constexpr std::size_t gpu_block_bytes = std::size_t{2} << 20;

class PrimaryContext {
 public:
  explicit PrimaryContext(int ordinal) {
    cuda_.check(cuda_.device_at(&device_, ordinal), "find the GPU");
    cuda_.check(cuda_.retain_context(&context_, device_), "open the GPU");
  }
  PrimaryContext(const PrimaryContext&) = delete;
  PrimaryContext& operator=(const PrimaryContext&) = delete;
  ~PrimaryContext() { cuda_.release_context(device_); }

  // False too where the driver is older than the attribute.
  bool lacks(int attribute) const {
    int value = 0;
    return cuda_.device_attribute(&value, attribute, device_) == 0 && value == 0;
  }
  // The current context belongs to a thread, and each measurement has a new one.
  const CudaDriver& enter() const {
    cuda_.set_context(context_);
    return cuda_;
  }

 private:
  const CudaDriver& cuda_ = cuda_driver();
  int device_ = 0;
  CudaDriver::Context context_ = nullptr;
};

class CudaMemory final : public Memory {
 public:
  CudaMemory(std::size_t size, int ordinal) : context_(ordinal), size_(round_up(size, pinned_page_bytes)) {
    const CudaDriver& cuda = context_.enter();
    cuda.check(cuda.allocate(&allocation_, round_up(size_ + pinned_page_bytes, gpu_block_bytes)),
               "allocate GPU memory");
    pointer_ = round_up(allocation_, pinned_page_bytes);
    const unsigned on = 1;
    cuda.set_pointer_attribute(&on, CudaDriver::pointer_attribute_sync_memops, allocation_);
  }
  ~CudaMemory() override { context_.enter().free(allocation_); }

  std::uint64_t address() const override { return pointer_; }
  std::byte* host_bytes() const override { return nullptr; }
  std::optional<int> numa_node() const override { return std::nullopt; }

  void store(std::size_t offset, std::span<const std::byte> bytes) override {
    const CudaDriver& cuda = context_.enter();
    cuda.check(cuda.copy_to_device(pointer_ + offset, bytes.data(), bytes.size()), "copy to the GPU");
    // A copy from pageable memory may return before the bytes are on the GPU.
    cuda.check(cuda.synchronize(), "finish a copy to the GPU");
  }

  void load(std::size_t offset, std::span<std::byte> bytes) const override {
    const CudaDriver& cuda = context_.enter();
    cuda.check(cuda.copy_to_host(bytes.data(), pointer_ + offset, bytes.size()), "copy from the GPU");
  }

  Registration register_with(const Device& device) override {
    std::string dmabuf_problem;
    if (auto region = register_dmabuf(device, dmabuf_problem)) return {std::move(region), "dmabuf"};
    auto region = register_relaxed_if_accepted(device, [&](unsigned access) {
      return ibv_reg_mr_iova2(device.domain(), reinterpret_cast<void*>(pointer_), size_, pointer_, access);
    });
    if (region) return {std::move(region), "peer-memory"};
    const std::string peer_memory_problem = explain_resource_error(errno);
    if (context_.lacks(CudaDriver::attribute_gpu_direct_rdma_supported)) {
      throw Error("cannot register GPU memory with {}: the GPU has no GPUDirect RDMA; use host memory", device.name());
    }
    throw Error(
        "cannot register GPU memory with {}. dmabuf: {} (it needs NVIDIA's open kernel driver 515 and Linux 5.12, or "
        "later). Peer memory: {} (it needs the {} module)",
        device.name(), dmabuf_problem, peer_memory_problem, device.efa() ? "efa_nv_peermem" : "nvidia-peermem");
  }

 private:
  Owned<ibv_mr> register_dmabuf(const Device& device, std::string& problem) {
    const CudaDriver& cuda = context_.enter();
    if (cuda.export_range == nullptr || context_.lacks(CudaDriver::attribute_dma_buf_supported)) {
      problem = "the GPU's driver does not offer it";
      return nullptr;
    }
    int fd = -1;
    if (const auto result = cuda.export_range(&fd, pointer_, size_, CudaDriver::range_handle_dma_buf_fd, 0)) {
      problem = cuda.describe(result);
      return nullptr;
    }
    const Descriptor exported(fd);
    return register_dmabuf_range(device, {.fd = fd, .bytes = size_, .address = pointer_}, problem);
  }

  PrimaryContext context_;
  std::size_t size_;
  CudaDriver::Pointer allocation_ = 0;
  CudaDriver::Pointer pointer_ = 0;
};

}  // namespace

std::unique_ptr<Memory> allocate_cuda_memory(std::size_t bytes, int ordinal) {
  return std::make_unique<CudaMemory>(bytes, ordinal);
}

}  // namespace rdma_probe::transport
