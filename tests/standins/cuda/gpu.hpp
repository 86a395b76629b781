#pragma once

// A stand-in for libcuda, and for the kernel's two ways of lending GPU memory to a NIC. It is preloaded.
// A GPU pointer leads to pages that the CPU may not touch; the bytes are in a file in memory, which copies and NICs
// use.
//   CUDA_STANDIN_GPUS    the step's GPUs in CUDA's order: PCI addresses between commas
//   CUDA_STANDIN_TRAITS  words between commas; gpus.py explains them

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

namespace cuda_standin {

using Pointer = unsigned long long;

enum Result : int {
  success = 0,
  invalid_value = 1,
  out_of_memory = 2,
  not_initialized = 3,
  no_device = 100,
  invalid_device = 101,
  invalid_context = 201,
  not_ready = 600,
  not_supported = 801,
  system_not_ready = 802,
};

struct Allocation {
  Pointer pages = 0;    // where the inaccessible pages, and the file, start
  Pointer pointer = 0;  // what the caller got
  std::size_t bytes = 0;
  int file = -1;
  char* contents = nullptr;

  std::size_t offset_of(Pointer address) const { return address - pages; }
};

bool has_trait(std::string_view trait);
// Whether the calling thread has a current context.
bool in_context();
// The ordinal of that context's GPU, or -1.
int current_gpu();
// Work that gives false never ends, like a kernel that waits for the network.
struct Stream;
void enqueue(Stream* stream, std::function<bool()> work);
// The allocation that holds this whole range.
std::optional<Allocation> allocation_of(Pointer address, std::size_t bytes);

}  // namespace cuda_standin
