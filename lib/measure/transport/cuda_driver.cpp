#include "transport/cuda_driver.hpp"

#include <array>

#include "transport/gpu_runtime.hpp"
#include "transport/shared_library.hpp"

namespace rdma_probe::transport {
namespace {

constexpr CudaDriver::Result cuda_error_no_device = 100;
constexpr CudaDriver::Result cuda_error_system_not_ready = 802;

CudaDriver load_cuda_driver() {
  const SharedLibrary library("libcuda.so.1", "GPU memory needs the NVIDIA driver");
  CudaDriver cuda;
  library.bind(cuda.init, "cuInit");
  library.bind(cuda.error_string, "cuGetErrorString");
  library.bind(cuda.device_count, "cuDeviceGetCount");
  library.bind(cuda.device_at, "cuDeviceGet");
  library.bind(cuda.device_bus_id, "cuDeviceGetPCIBusId");
  library.bind(cuda.device_attribute, "cuDeviceGetAttribute");
  library.bind(cuda.retain_context, "cuDevicePrimaryCtxRetain");
  library.bind(cuda.release_context, "cuDevicePrimaryCtxRelease_v2");
  library.bind(cuda.set_context, "cuCtxSetCurrent");
  library.bind(cuda.synchronize, "cuCtxSynchronize");
  library.bind(cuda.allocate, "cuMemAlloc_v2");
  library.bind(cuda.free, "cuMemFree_v2");
  library.bind(cuda.copy_to_device, "cuMemcpyHtoD_v2");
  library.bind(cuda.copy_to_host, "cuMemcpyDtoH_v2");
  library.bind(cuda.set_pointer_attribute, "cuPointerSetAttribute");
  library.bind_if_present(cuda.export_range, "cuMemGetHandleForAddressRange");
  const CudaDriver::Result started = cuda.init(0);
  if (started == cuda_error_no_device) throw_no_gpu();
  if (started == cuda_error_system_not_ready) {
    throw Error("cannot start the NVIDIA driver: {}; check that nvidia-fabricmanager runs", cuda.describe(started));
  }
  cuda.check(started, "start the NVIDIA driver");
  return cuda;
}

}  // namespace

std::string CudaDriver::describe(Result result) const {
  const char* text = nullptr;
  error_string(result, &text);
  return fmt::format("{} (CUDA error {})", text != nullptr ? text : "unknown error", result);
}

void CudaDriver::check(Result result, const char* doing) const {
  if (result != 0) throw Error("cannot {}: {}", doing, describe(result));
}

const CudaDriver& cuda_driver() {
  static const CudaDriver driver = load_cuda_driver();
  return driver;
}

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

}  // namespace rdma_probe::transport
