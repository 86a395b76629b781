// The driver API, with no more guarantees than NVIDIA documents.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <string>
#include <vector>

#include "gpu.hpp"

namespace cuda_standin {

struct Context {
  std::atomic<int> users = 0;
  std::atomic<int> openings = 0;
};

namespace {

// An allocation is aligned for any variable, not to a page.
constexpr std::size_t misalignment = 512;
// A CUdevice is a handle, not the ordinal.
constexpr int first_device = 1000;

// A copy from pageable memory may return before it has landed.
struct StagedCopy {
  char* to;
  std::string bytes;
};

std::mutex mutex;
std::atomic<bool> started = false;
std::array<Context, 16> contexts;
std::vector<Allocation> allocations;
thread_local Context* current = nullptr;
thread_local std::vector<StagedCopy> staged;

std::vector<std::string> words_of(const char* variable) {
  const char* value = std::getenv(variable);
  std::vector<std::string> words;
  for (std::string_view rest = value != nullptr ? value : ""; !rest.empty();) {
    words.emplace_back(rest.substr(0, rest.find(',')));
    rest.remove_prefix(std::min(rest.size(), words.back().size() + 1));
  }
  return words;
}

std::vector<std::string> gpus() { return words_of("CUDA_STANDIN_GPUS"); }

Result check_device(int device) {
  if (!started) return not_initialized;
  return device >= first_device && device < first_device + static_cast<int>(gpus().size()) ? success : invalid_device;
}

void land_staged_copies() {
  for (const StagedCopy& copy : staged) copy.bytes.copy(copy.to, copy.bytes.size());
  staged.clear();
}

template <class Use>
Result with_contents(Pointer address, std::size_t bytes, Use use) {
  if (!in_context()) return invalid_context;
  const auto allocation = allocation_of(address, bytes);
  if (!allocation) return invalid_value;
  use(allocation->contents + allocation->offset_of(address));
  return success;
}

}  // namespace

bool has_trait(std::string_view trait) {
  const std::vector<std::string> traits = words_of("CUDA_STANDIN_TRAITS");
  return std::find(traits.begin(), traits.end(), trait) != traits.end();
}

bool in_context() { return current != nullptr && current->users > 0; }

int current_gpu() { return current != nullptr ? static_cast<int>(current - contexts.data()) : -1; }

std::optional<Allocation> allocation_of(Pointer address, std::size_t bytes) {
  const std::lock_guard lock(mutex);
  for (const Allocation& allocation : allocations) {
    if (address >= allocation.pointer && address + bytes <= allocation.pointer + allocation.bytes) return allocation;
  }
  return std::nullopt;
}

extern "C" {

Result cuInit(unsigned flags) {
  if (flags != 0) return invalid_value;
  while (has_trait("hangs")) pause();
  if (has_trait("not-ready")) return system_not_ready;
  if (gpus().empty()) return no_device;
  started = true;
  return success;
}

Result cuGetErrorString(Result result, const char** text) {
  *text = result == out_of_memory      ? "out of memory"
          : result == not_supported    ? "operation not supported"
          : result == system_not_ready ? "system not yet initialized"
                                       : nullptr;
  return *text != nullptr ? success : invalid_value;
}

Result cuDeviceGetCount(int* count) {
  *count = static_cast<int>(gpus().size());
  return started ? success : not_initialized;
}

Result cuDeviceGet(int* device, int ordinal) { return check_device(*device = first_device + ordinal); }

Result cuDeviceGetPCIBusId(char* text, int length, int device) {
  if (const Result result = check_device(device)) return result;
  std::snprintf(text, length, "%s", gpus()[device - first_device].c_str());
  return success;
}

Result cuDeviceGetAttribute(int* value, int attribute, int device) {
  constexpr int gpu_direct_rdma_supported = 116;
  constexpr int dma_buf_supported = 124;
  if (const Result result = check_device(device)) return result;
  if (attribute != gpu_direct_rdma_supported && attribute != dma_buf_supported) return invalid_value;
  *value = attribute == dma_buf_supported ? has_trait("gpu-dmabuf") : !has_trait("no-gpudirect");
  return success;
}

Result cuDevicePrimaryCtxRetain(Context** context, int device) {
  if (const Result result = check_device(device)) return result;
  *context = &contexts.at(device - first_device);
  if (++(*context)->openings > 1 && has_trait("opens-once")) std::abort();
  ++(*context)->users;
  return success;
}

Result cuDevicePrimaryCtxRelease_v2(int device) {
  if (const Result result = check_device(device)) return result;
  --contexts.at(device - first_device).users;
  return success;
}

Result cuCtxSetCurrent(Context* context) {
  current = context;
  return started ? success : not_initialized;
}

Result cuCtxSynchronize() {
  if (!in_context()) return invalid_context;
  land_staged_copies();
  return success;
}

Result cuMemAlloc_v2(Pointer* pointer, std::size_t bytes) {
  if (!in_context()) return invalid_context;
  if (has_trait("full")) return out_of_memory;
  const std::size_t span = misalignment + bytes;
  const int file = memfd_create("gpu", MFD_CLOEXEC);
  if (ftruncate(file, static_cast<off_t>(span)) != 0) std::abort();
  void* pages = mmap(nullptr, span, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  void* contents = mmap(nullptr, span, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (pages == MAP_FAILED || contents == MAP_FAILED) std::abort();
  *pointer = reinterpret_cast<Pointer>(pages) + misalignment;
  const std::lock_guard lock(mutex);
  allocations.push_back({reinterpret_cast<Pointer>(pages), *pointer, bytes, file, static_cast<char*>(contents)});
  return success;
}

Result cuMemFree_v2(Pointer pointer) {
  const auto freed = allocation_of(pointer, 1);
  if (!in_context() || !freed || freed->pointer != pointer) std::abort();  // a destructor cannot report it
  land_staged_copies();
  const std::lock_guard lock(mutex);
  std::erase_if(allocations, [&](const Allocation& allocation) { return allocation.pointer == pointer; });
  munmap(reinterpret_cast<void*>(freed->pages), misalignment + freed->bytes);
  munmap(freed->contents, misalignment + freed->bytes);
  close(freed->file);
  return success;
}

Result cuMemcpyHtoD_v2(Pointer to, const char* from, std::size_t bytes) {
  return with_contents(to, bytes, [&](char* contents) { staged.push_back({contents, std::string(from, bytes)}); });
}

Result cuMemcpyDtoH_v2(char* to, Pointer from, std::size_t bytes) {
  land_staged_copies();
  return with_contents(from, bytes, [&](const char* contents) { std::memcpy(to, contents, bytes); });
}

Result cuPointerSetAttribute(const void* /*value*/, int attribute, Pointer pointer) {
  constexpr int sync_memops = 6;
  return attribute == sync_memops && allocation_of(pointer, 1) ? success : invalid_value;
}

}  // extern "C"
}  // namespace cuda_standin
