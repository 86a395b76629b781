#include <array>
#include <map>
#include <mutex>

#include "transport/gpu_memory.hpp"
#include "transport/shared_library.hpp"

namespace rdma_probe::transport {
namespace {

struct CudaDriver {
  using Result = int;
  using Pointer = unsigned long long;
  using Context = void*;
  static constexpr Result error_no_device = 100;
  static constexpr Result error_system_not_ready = 802;
  static constexpr int attribute_gpu_direct_rdma_supported = 116;
  static constexpr int attribute_dma_buf_supported = 124;
  static constexpr int pointer_attribute_sync_memops = 6;
  static constexpr int range_handle_dma_buf_fd = 1;
  static constexpr unsigned range_mapping_pcie = 1;

  SharedLibrary library{"libcuda.so.1", "GPU memory needs the NVIDIA driver"};
  Result (*init)(unsigned) = library.function("cuInit");
  Result (*error_string)(Result, const char**) = library.function("cuGetErrorString");
  Result (*device_count)(int*) = library.function("cuDeviceGetCount");
  Result (*device_at)(int*, int) = library.function("cuDeviceGet");
  Result (*device_bus_id)(char*, int, int) = library.function("cuDeviceGetPCIBusId");
  Result (*device_attribute)(int*, int, int) = library.function("cuDeviceGetAttribute");
  Result (*retain_context)(Context*, int) = library.function("cuDevicePrimaryCtxRetain");
  Result (*set_context)(Context) = library.function("cuCtxSetCurrent");
  Result (*synchronize)() = library.function("cuCtxSynchronize");
  Result (*allocate)(Pointer*, std::size_t) = library.function("cuMemAlloc_v2");
  Result (*free)(Pointer) = library.function("cuMemFree_v2");
  Result (*copy_to_device)(Pointer, const void*, std::size_t) = library.function("cuMemcpyHtoD_v2");
  Result (*copy_to_host)(void*, Pointer, std::size_t) = library.function("cuMemcpyDtoH_v2");
  Result (*set_pointer_attribute)(const void*, int, Pointer) = library.function("cuPointerSetAttribute");
  // Null before CUDA 11.7.
  Result (*export_range)(void*, Pointer, std::size_t, int,
                         unsigned long long) = library.function_if_present("cuMemGetHandleForAddressRange");

  CudaDriver() {
    const Result started = init(0);
    if (started == error_no_device) throw_no_gpu();
    if (started == error_system_not_ready)
      throw Error("cannot start the NVIDIA driver: {}; check that nvidia-fabricmanager runs", describe(started));
    check(started, "start the NVIDIA driver");
  }

  std::string describe(Result result) const {
    const char* text = nullptr;
    error_string(result, &text);
    return fmt::format("{} (CUDA error {})", text != nullptr ? text : "unknown error", result);
  }
  void check(Result result, const char* doing) const {
    if (result != 0) throw Error("cannot {}: {}", doing, describe(result));
  }
};

const CudaDriver& cuda_driver() {
  static const CudaDriver driver;
  return driver;
}

// Opening a GPU takes a tenth of a second, and closing it nearly as long, so each stays open until the process ends.
class PrimaryContext {
 public:
  static const PrimaryContext& of(int ordinal) {
    static std::mutex all_mutex;
    static auto& all = *new std::map<int, PrimaryContext>;  // threads outlive static destructors
    std::unique_lock all_lock(all_mutex);
    PrimaryContext& gpu = all[ordinal];
    all_lock.unlock();
    const std::lock_guard lock(gpu.opening_);
    if (gpu.context_ != nullptr) return gpu;
    gpu.cuda_.check(gpu.cuda_.device_at(&gpu.device_, ordinal), "find the GPU");
    CudaDriver::Context opened = nullptr;
    gpu.cuda_.check(gpu.cuda_.retain_context(&opened, gpu.device_), "open the GPU");
    gpu.context_ = opened;
    return gpu;
  }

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
  std::mutex opening_;
  int device_ = 0;
  CudaDriver::Context context_ = nullptr;
};

class CudaMemory final : public GpuMemory {
 public:
  CudaMemory(std::size_t bytes, int ordinal) : context_(PrimaryContext::of(ordinal)) {
    // Both methods pin whole pages of up to this size, and cuMemAlloc promises no such alignment.
    constexpr std::size_t pinned_page_bytes = std::size_t{64} << 10;
    bytes_ = round_up(bytes, pinned_page_bytes);
    const CudaDriver& cuda = context_.enter();
    cuda.check(cuda.allocate(&allocation_, round_up(bytes_ + pinned_page_bytes, gpu_block_bytes)),
               "allocate GPU memory");
    address_ = round_up(allocation_, pinned_page_bytes);
    const unsigned on = 1;
    cuda.set_pointer_attribute(&on, CudaDriver::pointer_attribute_sync_memops, allocation_);
  }
  ~CudaMemory() override { context_.enter().free(allocation_); }

  void store(std::size_t offset, std::span<const std::byte> bytes) override {
    const CudaDriver& cuda = context_.enter();
    cuda.check(cuda.copy_to_device(address_ + offset, bytes.data(), bytes.size()), "copy to the GPU");
    // A copy from pageable memory may return before the bytes are on the GPU.
    cuda.check(cuda.synchronize(), "finish a copy to the GPU");
  }

  void load(std::size_t offset, std::span<std::byte> bytes) const override {
    const CudaDriver& cuda = context_.enter();
    cuda.check(cuda.copy_to_host(bytes.data(), address_ + offset, bytes.size()), "copy from the GPU");
  }

 private:
  Dmabuf export_dmabuf(bool over_pcie) const override {
    const CudaDriver& cuda = context_.enter();
    if (cuda.export_range == nullptr || context_.lacks(CudaDriver::attribute_dma_buf_supported)) return {};
    int fd = -1;
    const CudaDriver::Result result = cuda.export_range(&fd, address_, bytes_, CudaDriver::range_handle_dma_buf_fd,
                                                        over_pcie ? CudaDriver::range_mapping_pcie : 0);
    return result == 0 ? Dmabuf{Descriptor(fd)} : Dmabuf{Descriptor(), 0, cuda.describe(result)};
  }

  std::string advice(const Device& device, const std::string& dmabuf, const std::string& peer_memory) const override {
    if (context_.lacks(CudaDriver::attribute_gpu_direct_rdma_supported))
      return ": the GPU has no GPUDirect RDMA; use host memory";
    return fmt::format(
        ". dmabuf: {} (it needs NVIDIA's open kernel driver 515 and Linux 5.12, or later). Peer memory: {} (it needs "
        "the {} module)",
        dmabuf, peer_memory, device.efa() ? "efa_nv_peermem" : "nvidia-peermem");
  }

  const PrimaryContext& context_;
  CudaDriver::Pointer allocation_ = 0;
};

}  // namespace

std::vector<std::string> cuda_bus_ids() {
  const CudaDriver& cuda = cuda_driver();
  int count = 0;
  cuda.check(cuda.device_count(&count), "count the GPUs");
  std::vector<std::string> addresses;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    int device = 0;
    std::array<char, 32> bus_id{};
    cuda.check(cuda.device_at(&device, ordinal), "find a GPU");
    cuda.check(cuda.device_bus_id(bus_id.data(), bus_id.size() - 1, device), "read a GPU's PCI address");
    addresses.emplace_back(bus_id.data());
  }
  return addresses;
}

std::unique_ptr<GpuMemory> allocate_cuda_memory(std::size_t bytes, int ordinal) {
  return std::make_unique<CudaMemory>(bytes, ordinal);
}

}  // namespace rdma_probe::transport
