// HIP's runtime API, as hip_runtime_api.h declares it, and HSA's dmabuf export, on the same made-up GPUs.

#include <fcntl.h>

#include <string>

#include "gpu.hpp"

namespace cuda_standin {

struct Context;

// HIP's error codes have CUDA's numbers.
extern "C" {

Result cuInit(unsigned flags);
Result cuDeviceGetCount(int* count);
Result cuDeviceGet(int* device, int ordinal);
Result cuDeviceGetPCIBusId(char* text, int length, int device);
Result cuDevicePrimaryCtxRetain(Context** context, int device);
Result cuCtxSetCurrent(Context* context);
Result cuCtxSynchronize();
Result cuMemAlloc_v2(Pointer* pointer, std::size_t bytes);
Result cuMemFree_v2(Pointer pointer);
Result cuMemcpyHtoD_v2(Pointer to, const char* from, std::size_t bytes);
Result cuMemcpyDtoH_v2(char* to, Pointer from, std::size_t bytes);
Result cuMemGetInfo_v2(std::size_t* free, std::size_t* total);
Result cuStreamCreate(Stream** stream, unsigned flags);
Result cuStreamQuery(Stream* stream);

Result hipMemGetInfo(std::size_t* free, std::size_t* total) { return cuMemGetInfo_v2(free, total); }
Result hipStreamCreateWithFlags(Stream** stream, unsigned flags) { return cuStreamCreate(stream, flags); }
Result hipStreamQuery(Stream* stream) { return cuStreamQuery(stream); }
Result hipMemcpyHtoD(Pointer to, const char* from, std::size_t bytes) { return cuMemcpyHtoD_v2(to, from, bytes); }
Result hipMemcpyDtoH(char* to, Pointer from, std::size_t bytes) { return cuMemcpyDtoH_v2(to, from, bytes); }

Result hipInit(unsigned flags) { return cuInit(flags) == no_device ? invalid_device : cuInit(flags); }
const char* hipGetErrorString(Result result) { return result == out_of_memory ? "out of memory" : "unknown error"; }
Result hipDeviceSynchronize() { return cuCtxSynchronize(); }
Result hipMalloc(void** pointer, std::size_t bytes) {
  return cuMemAlloc_v2(reinterpret_cast<Pointer*>(pointer), bytes);
}

Result hipGetDeviceCount(int* count) {
  const Result result = cuDeviceGetCount(count);
  return *count == 0 ? no_device : result;
}

Result hipDeviceGetPCIBusId(char* text, int length, int ordinal) {
  int device = 0;
  if (const Result result = cuDeviceGet(&device, ordinal)) return result;
  return cuDeviceGetPCIBusId(text, length, device);
}

Result hipSetDevice(int ordinal) {
  int device = 0;
  Context* context = nullptr;
  if (const Result result = cuDeviceGet(&device, ordinal)) return result;
  cuDevicePrimaryCtxRetain(&context, device);
  return cuCtxSetCurrent(context);
}

// Any thread may free, whichever GPU it has set.
Result hipFree(void* pointer) {
  if (!in_context()) hipSetDevice(0);
  return cuMemFree_v2(reinterpret_cast<Pointer>(pointer));
}

Result hipMemcpy(void* to, const void* from, std::size_t bytes, int kind) {
  constexpr int host_to_device = 1;
  constexpr int device_to_host = 2;
  if (kind == host_to_device)
    return cuMemcpyHtoD_v2(reinterpret_cast<Pointer>(to), static_cast<const char*>(from), bytes);
  if (kind == device_to_host) return cuMemcpyDtoH_v2(static_cast<char*>(to), reinterpret_cast<Pointer>(from), bytes);
  return invalid_value;
}

// The descriptor is the whole buffer, and `offset` says where in it the range starts.
int hsa_amd_portable_export_dmabuf(const void* pointer, std::size_t bytes, int* fd, std::uint64_t* offset) {
  constexpr int hsa_status_error = 0x1000;
  const auto address = reinterpret_cast<Pointer>(pointer);
  const auto allocation = allocation_of(address, bytes);
  if (!allocation || !has_trait("gpu-dmabuf")) return hsa_status_error;
  *fd = open(("/proc/self/fd/" + std::to_string(allocation->file)).c_str(), O_RDWR | O_CLOEXEC);
  *offset = allocation->offset_of(address);
  return 0;
}

}  // extern "C"
}  // namespace cuda_standin
