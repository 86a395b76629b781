#include "transport/hip_runtime.hpp"

#include <array>

#include "base/text.hpp"
#include "transport/gpu_runtime.hpp"
#include "transport/shared_library.hpp"

namespace rdma_probe::transport {
namespace {

constexpr HipRuntime::Result hip_error_no_device = 100;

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

HipRuntime load_hip_runtime() {
  const std::string file = find_hip_library();
  const SharedLibrary library(file.c_str(), "AMD's GPU memory needs ROCm; set ROCM_PATH if it is not in /opt/rocm");
  HipRuntime hip;
  library.bind(hip.init, "hipInit");
  library.bind(hip.error_string, "hipGetErrorString");
  library.bind(hip.device_count, "hipGetDeviceCount");
  library.bind(hip.device_bus_id, "hipDeviceGetPCIBusId");
  library.bind(hip.set_device, "hipSetDevice");
  library.bind(hip.synchronize, "hipDeviceSynchronize");
  library.bind(hip.allocate, "hipMalloc");
  library.bind(hip.free, "hipFree");
  library.bind(hip.copy, "hipMemcpy");
  library.bind_if_present(hip.export_dmabuf, "hsa_amd_portable_export_dmabuf");
  int count = 0;
  // Releases differ in what hipInit says without a GPU, but not in what the count says.
  const HipRuntime::Result started = hip.init(0);
  if (hip.device_count(&count) == hip_error_no_device) throw_no_gpu();
  hip.check(started, "start ROCm");
  return hip;
}

}  // namespace

void HipRuntime::check(Result result, const char* doing) const {
  if (result != 0) throw Error("cannot {}: {} (HIP error {})", doing, error_string(result), result);
}

const HipRuntime& hip_runtime() {
  static const HipRuntime runtime = load_hip_runtime();
  return runtime;
}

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

}  // namespace rdma_probe::transport
