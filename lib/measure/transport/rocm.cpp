#include <array>

#include "base/text.hpp"
#include "transport/gpu_memory.hpp"
#include "transport/shared_library.hpp"

namespace rdma_probe::transport {
namespace {

// Each major release of ROCm has its own name for the library, and its folder is often not on the loader's path.
std::string find_hip_library() {
  constexpr const char* unversioned = "libamdhip64.so";
  const std::string own_folder = environment_value("ROCM_PATH").value_or("/opt/rocm") + "/lib/";
  for (const std::string& folder : {std::string(), own_folder}) {
    for (const char* version : {"", ".7", ".6", ".5"}) {
      std::string file = folder + unversioned + version;
      if (dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL) != nullptr) return file;
    }
  }
  return unversioned;
}

struct HipRuntime {
  using Result = int;
  static constexpr Result error_no_device = 100;
  static constexpr int host_to_device = 1;
  static constexpr int device_to_host = 2;

  SharedLibrary library{find_hip_library(), "AMD's GPU memory needs ROCm; set ROCM_PATH if it is not in /opt/rocm"};
  Result (*init)(unsigned) = library.function("hipInit");
  const char* (*error_string)(Result) = library.function("hipGetErrorString");
  Result (*device_count)(int*) = library.function("hipGetDeviceCount");
  Result (*device_bus_id)(char*, int, int) = library.function("hipDeviceGetPCIBusId");
  Result (*set_device)(int) = library.function("hipSetDevice");
  Result (*synchronize)() = library.function("hipDeviceSynchronize");
  Result (*allocate)(void**, std::size_t) = library.function("hipMalloc");
  Result (*free)(void*) = library.function("hipFree");
  Result (*copy)(void*, const void*, std::size_t, int) = library.function("hipMemcpy");
  // Of the HSA runtime under HIP; null before ROCm 5.6.
  int (*export_dmabuf)(const void*, std::size_t, int*,
                       std::uint64_t*) = library.function_if_present("hsa_amd_portable_export_dmabuf");

  HipRuntime() {
    // Releases differ in what hipInit says without a GPU, but not in what the count says.
    const Result started = init(0);
    if (int count = 0; device_count(&count) == error_no_device) throw_no_gpu();
    check(started, "start ROCm");
  }

  void check(Result result, const char* doing) const {
    if (result != 0) throw Error("cannot {}: {} (HIP error {})", doing, error_string(result), result);
  }
};

const HipRuntime& hip_runtime() {
  static const HipRuntime runtime;
  return runtime;
}

class RocmMemory final : public GpuMemory {
 public:
  RocmMemory(std::size_t bytes, int ordinal) : ordinal_(ordinal) {
    bytes_ = round_up(bytes, gpu_block_bytes);
    enter();
    void* pointer = nullptr;
    hip_.check(hip_.allocate(&pointer, bytes_), "allocate GPU memory");
    address_ = reinterpret_cast<std::uint64_t>(pointer);
  }
  RocmMemory(const RocmMemory&) = delete;
  RocmMemory& operator=(const RocmMemory&) = delete;
  ~RocmMemory() override { hip_.free(at(0)); }

  void store(std::size_t offset, std::span<const std::byte> bytes) override {
    enter();
    hip_.check(hip_.copy(at(offset), bytes.data(), bytes.size(), HipRuntime::host_to_device), "copy to the GPU");
    hip_.check(hip_.synchronize(), "finish a copy to the GPU");
  }

  void load(std::size_t offset, std::span<std::byte> bytes) const override {
    enter();
    hip_.check(hip_.copy(bytes.data(), at(offset), bytes.size(), HipRuntime::device_to_host), "copy from the GPU");
  }

 private:
  // The current GPU belongs to a thread, and each measurement has a new one.
  void enter() const { hip_.check(hip_.set_device(ordinal_), "open the GPU"); }
  void* at(std::size_t offset) const { return reinterpret_cast<void*>(address_ + offset); }

  Dmabuf export_dmabuf(bool /*over_pcie*/) const override {
    int fd = -1;
    std::uint64_t offset = 0;
    if (hip_.export_dmabuf == nullptr || hip_.export_dmabuf(at(0), bytes_, &fd, &offset) != 0) return {};
    return {Descriptor(fd), offset};
  }

  std::string advice(const Device&, const std::string& dmabuf, const std::string& peer_memory) const override {
    return fmt::format(
        ". dmabuf: {} (it needs ROCm 5.6 and Linux 5.12, or later). Peer memory: {} (it needs AMD's own amdgpu module, "
        "and an RDMA stack that takes peer-memory clients)",
        dmabuf, peer_memory);
  }

  const HipRuntime& hip_ = hip_runtime();
  int ordinal_;
};

}  // namespace

std::vector<std::string> hip_bus_ids() {
  const HipRuntime& hip = hip_runtime();
  int count = 0;
  hip.check(hip.device_count(&count), "count the GPUs");
  std::vector<std::string> addresses;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    std::array<char, 32> bus_id{};
    hip.check(hip.device_bus_id(bus_id.data(), bus_id.size() - 1, ordinal), "read a GPU's PCI address");
    std::string& address = addresses.emplace_back(bus_id.data());
    // A partition has its number in place of the function's, which is 0 on every GPU.
    if (!address.empty()) address.back() = '0';
  }
  return addresses;
}

std::unique_ptr<GpuMemory> allocate_rocm_memory(std::size_t bytes, int ordinal) {
  return std::make_unique<RocmMemory>(bytes, ordinal);
}

}  // namespace rdma_probe::transport
