#pragma once

#include <cstddef>

#include "rank/messages.hpp"

namespace rdma_probe::rank {

// The rank's GPU, through CUDA's driver or HIP, whose calls are alike. A failure ends the rank.
class Gpu {
 public:
  // Whether NVIDIA's driver is there and gives the step a GPU. If not, `why` says so.
  bool find_nvidia(Text& why);
  // RCCL's own HIP must be used, since a Python environment brings one.
  void find_amd(void* rccl);

  int count() const { return count_; }
  void open(int ordinal, Text& pci_address);
  std::size_t free_bytes() const;
  void* stream() const { return stream_; }
  bool is_idle() const;

  float* allocate(std::size_t count) const;
  void free(float* array) const;
  void store(float* to, const float* from, std::size_t count) const;
  void load(float* to, const float* from, std::size_t count) const;
  // A store may return before it has landed.
  void finish_stores() const;

 private:
  using Result = int;

  Result start(void* library);
  const char* describe(Result result) const;
  void check(Result result, Status status, const char* doing) const;

  void* library_ = nullptr;
  bool amd_ = false;
  int count_ = 0;
  void* stream_ = nullptr;
  Result (*memory_info_)(std::size_t*, std::size_t*) = nullptr;
  Result (*allocate_)(float**, std::size_t) = nullptr;
  Result (*free_)(float*) = nullptr;
  Result (*store_)(float*, const float*, std::size_t) = nullptr;
  Result (*load_)(float*, const float*, std::size_t) = nullptr;
  Result (*synchronize_)() = nullptr;
  Result (*query_stream_)(void*) = nullptr;
};

}  // namespace rdma_probe::rank
