#pragma once

#include "base/descriptor.hpp"
#include "transport/memory.hpp"

// What the GPU runtimes share. Each declares the functions that it uses, so that no toolkit is needed to build.
namespace rdma_probe::transport {

// Smaller allocations are carved out of a block that they share, and the NIC would be lent all of it.
inline constexpr std::size_t gpu_block_bytes = std::size_t{2} << 20;

class GpuMemory : public Memory {
 public:
  std::uint64_t address() const final { return address_; }
  std::byte* host_bytes() const final { return nullptr; }
  std::optional<int> numa_node() const final { return std::nullopt; }
  Registration register_with(const Device& device) final;

  std::vector<GpuMethod> methods;

 protected:
  struct Dmabuf {
    Descriptor file;  // none, with the reason in `problem`, where the driver gives none
    std::uint64_t offset = 0;
    std::string problem = "the GPU's driver does not offer it";
  };
  // A GPU that has its own link to the CPU gives addresses on that link, unless it is asked for those on PCIe.
  virtual Dmabuf export_dmabuf(bool over_pcie) const = 0;
  // Why neither method works, and what each needs.
  virtual std::string advice(const Device& device, const std::string& dmabuf, const std::string& peer_memory) const = 0;

  std::uint64_t address_ = 0;
  std::size_t bytes_ = 0;

 private:
  // Both give null on failure, with the reason in `problem`.
  Owned<ibv_mr> register_dmabuf(const Device& device, bool data_direct, std::string& problem) const;
  Owned<ibv_mr> register_peer_memory(const Device& device, std::string& problem) const;
};

// The first two give the PCI addresses of the step's GPUs by ordinal. All throw without a driver or a GPU.
std::vector<std::string> cuda_bus_ids();
std::vector<std::string> hip_bus_ids();
std::unique_ptr<GpuMemory> allocate_cuda_memory(std::size_t bytes, int ordinal);
std::unique_ptr<GpuMemory> allocate_rocm_memory(std::size_t bytes, int ordinal);

}  // namespace rdma_probe::transport
