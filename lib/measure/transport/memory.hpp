#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/error.hpp"
#include "model/outcome.hpp"
#include "transport/device.hpp"
#include "transport/gpu_runtime.hpp"

namespace rdma_probe::transport {

struct Registration {
  Owned<ibv_mr> region;
  GpuMethod method = GpuMethod::none;  // for GPU memory
};

// The NIC took GPU memory by none of the methods.
class NoGpuDirect : public Error {
 public:
  using Error::Error;
};

// A buffer in host or GPU memory.
class Memory {
 public:
  virtual ~Memory() = default;

  virtual std::uint64_t address() const = 0;
  // Null where the CPU must not touch the bytes.
  virtual std::byte* host_bytes() const = 0;
  virtual std::optional<int> numa_node() const = 0;
  virtual void store(std::size_t offset, std::span<const std::byte> bytes) = 0;
  virtual void load(std::size_t offset, std::span<std::byte> bytes) const = 0;
  virtual Registration register_with(const Device& device) = 0;
};

// On `numa_node` if the step may use it; Memory::numa_node() says where it landed.
std::unique_ptr<Memory> allocate_host_memory(std::size_t bytes, std::optional<int> numa_node, bool hugepages);
// It is registered by the first of `methods` that works.
std::unique_ptr<Memory> allocate_gpu_memory(std::size_t bytes, GpuId gpu, std::vector<GpuMethod> methods);

// Tries `attempt(access)` with relaxed PCIe ordering, then without.
template <class Attempt>
Owned<ibv_mr> register_relaxed_if_accepted(const Device& device, Attempt attempt) {
  const unsigned access = IBV_ACCESS_LOCAL_WRITE | device.remote_access();
  Owned<ibv_mr> region(attempt(access | IBV_ACCESS_RELAXED_ORDERING));
  if (!region) region.reset(attempt(access));
  return region;
}

constexpr std::size_t round_up(std::size_t value, std::size_t step) { return (value + step - 1) / step * step; }

}  // namespace rdma_probe::transport
