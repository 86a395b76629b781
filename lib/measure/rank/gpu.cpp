#include "rank/gpu.hpp"

#include <cstdio>

#include "rank/steps.hpp"

namespace rdma_probe::rank {
namespace {

constexpr int error_no_device = 100;
constexpr int error_invalid_device = 101;  // HIP's word for the same
constexpr int error_not_ready = 600;
constexpr const char* no_gpu = "the step has no GPU here; ask for them with --gpus-per-node";

template <class... Arguments>
int call(void* library, const char* name, Arguments... arguments) {
  int (*function)(Arguments...) = nullptr;
  find_function(library, name, function);
  return function(arguments...);
}

}  // namespace

const char* Gpu::describe(Result result) const {
  const char* text = nullptr;
  if (amd_) {
    const char* (*error_string)(Result) = nullptr;
    find_function(library_, "hipGetErrorString", error_string);
    text = error_string(result);
  } else {
    call(library_, "cuGetErrorString", result, &text);
  }
  return text != nullptr ? text : "unknown error";
}

void Gpu::check(Result result, Status status, const char* doing) const {
  if (result != 0)
    give_up(status, "cannot %s: %s (%s error %d)", doing, describe(result), amd_ ? "HIP" : "CUDA", result);
}

Gpu::Result Gpu::start(void* library) {
  library_ = library;
  const Result started = call(library, amd_ ? "hipInit" : "cuInit", 0U);
  if (started == error_no_device || started == error_invalid_device) return error_no_device;
  check(started, Status::unprepared, "start the GPU's driver");
  const Result counted = call(library, amd_ ? "hipGetDeviceCount" : "cuDeviceGetCount", &count_);
  return counted == 0 && count_ > 0 ? 0 : error_no_device;
}

bool Gpu::find_nvidia(Text& why) {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (driver == nullptr) {
    std::snprintf(why.data(), why.size(), "no GPU can be used (%s); ask for GPUs, and give a container their driver",
                  dlerror());
    return false;
  }
  std::snprintf(why.data(), why.size(), "%s", no_gpu);
  return start(driver) == 0;
}

void Gpu::find_amd(void* rccl) {
  amd_ = true;
  if (start(rccl) != 0) give_up(Status::unprepared, "%s", no_gpu);
}

void Gpu::open(int ordinal, Text& pci_address) {
  const auto find = [this](auto*& function, const char* of_cuda, const char* of_hip) {
    find_function(library_, amd_ ? of_hip : of_cuda, function);
  };
  find(memory_info_, "cuMemGetInfo_v2", "hipMemGetInfo");
  find(allocate_, "cuMemAlloc_v2", "hipMalloc");
  find(free_, "cuMemFree_v2", "hipFree");
  find(store_, "cuMemcpyHtoD_v2", "hipMemcpyHtoD");
  find(load_, "cuMemcpyDtoH_v2", "hipMemcpyDtoH");
  find(synchronize_, "cuCtxSynchronize", "hipDeviceSynchronize");
  find(query_stream_, "cuStreamQuery", "hipStreamQuery");
  const auto prepare = [this](Result result) { check(result, Status::unprepared, "open the GPU"); };
  int device = ordinal;
  if (amd_) {
    prepare(call(library_, "hipSetDevice", ordinal));
  } else {
    void* context = nullptr;
    prepare(call(library_, "cuDeviceGet", &device, ordinal));
    prepare(call(library_, "cuDevicePrimaryCtxRetain", &context, device));
    prepare(call(library_, "cuCtxSetCurrent", context));
  }
  constexpr unsigned non_blocking = 1;
  prepare(call(library_, amd_ ? "hipStreamCreateWithFlags" : "cuStreamCreate", &stream_, non_blocking));
  prepare(call(library_, amd_ ? "hipDeviceGetPCIBusId" : "cuDeviceGetPCIBusId", pci_address.data(), 32, device));
}

std::size_t Gpu::free_bytes() const {
  std::size_t free = 0;
  std::size_t total = 0;
  check(memory_info_(&free, &total), Status::unprepared, "ask how much GPU memory is free");
  return free;
}

bool Gpu::is_idle() const {
  const Result result = query_stream_(stream_);
  if (result != error_not_ready) check(result, Status::failed, "finish the collective");
  return result == 0;
}

float* Gpu::allocate(std::size_t count) const {
  float* array = nullptr;
  check(allocate_(&array, count * sizeof(float)), Status::unprepared, "allocate GPU memory");
  return array;
}

void Gpu::free(float* array) const {
  if (array != nullptr) check(free_(array), Status::failed, "free GPU memory");
}

void Gpu::store(float* to, const float* from, std::size_t count) const {
  check(store_(to, from, count * sizeof(float)), Status::failed, "copy to the GPU");
}

void Gpu::load(float* to, const float* from, std::size_t count) const {
  check(load_(to, from, count * sizeof(float)), Status::failed, "copy from the GPU");
}

void Gpu::finish_stores() const { check(synchronize_(), Status::failed, "finish a copy to the GPU"); }

}  // namespace rdma_probe::rank
