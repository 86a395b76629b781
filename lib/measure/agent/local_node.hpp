#pragma once

#include <array>
#include <deque>
#include <mutex>

#include "agent/core_pool.hpp"
#include "agent/step_gpus.hpp"
#include "model/inventory.hpp"
#include "node/nccl_settings.hpp"
#include "protocol/agent_settings.hpp"
#include "transport/region.hpp"

namespace rdma_probe::agent {

struct GpuChoice {
  transport::GpuId id;
  std::string pci;
  PciDistance distance;
  std::vector<GpuMethod> methods;  // of registration, in the order of the job's library
};

// A sentence for the user, if the job's library would not have registered the GPU's memory in this way.
std::optional<std::string> departure_from_job(const GpuChoice& gpu, GpuMethod method);

// The agent's own node, and what it keeps for the whole run: opened devices and registered memory.
class LocalNode {
 public:
  // Sets what libraries read from the environment, which is safe only while the process has one thread.
  static void prepare_environment(const protocol::AgentSettings& settings);
  explicit LocalNode(protocol::AgentSettings settings);

  const protocol::AgentSettings& settings() const { return settings_; }
  const Inventory& inventory() const { return inventory_; }
  const node::NcclSettings& nccl_settings() const { return nccl_; }
  CorePool& cores() { return cores_; }
  // The step has GPUs, and the user has not asked for them to be left alone.
  bool may_open_gpus() const { return may_open_gpus_; }

  // Null for a plain interface. Throws for an RDMA device that could not be opened.
  const transport::Device* device(std::uint32_t nic) const;
  // The step's GPU for this NIC.
  GpuChoice gpu_for(std::uint32_t nic, const protocol::MemoryChoice& memory) const;
  // A sentence for the user, when gpu_for() has to pass over a nearer GPU.
  std::string_view why_gpu_is_missing(const protocol::MemoryChoice& memory) const;
  // Each side has its own, since both ends of a measurement may be on one NIC.
  std::shared_ptr<const transport::Region> region(std::uint32_t nic, Side side, const std::optional<GpuChoice>& gpu,
                                                  std::size_t area_bytes);

 private:
  struct Port {
    std::optional<transport::Device> device;
    std::mutex mutex;
    std::array<std::array<std::shared_ptr<const transport::Region>, 2>, 2> regions;  // by side, then host or GPU
  };

  void add_nic(const Nic& nic);
  void place_gpus_as_the_job_does();

  const node::Gpu* gpu_at(const std::string& pci) const;
  PciDistance distance_to(const std::string& gpu_pci, const Nic& nic) const;
  // The ordinals of the step's GPUs that are nearest to the NIC, in PCI order.
  std::vector<int> gpus_nearest_to(const Nic& nic, const std::vector<std::string>& addresses) const;

  protocol::AgentSettings settings_;
  CorePool cores_;
  node::NodeModel model_;
  node::NcclSettings nccl_;
  bool may_open_gpus_;
  Inventory inventory_;
  std::deque<Port> ports_;
  std::unique_ptr<StepGpus> step_gpus_;
};

}  // namespace rdma_probe::agent
