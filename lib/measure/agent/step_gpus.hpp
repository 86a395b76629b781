#pragma once

#include <future>
#include <map>
#include <string>
#include <vector>

#include "node/model.hpp"
#include "protocol/agent_settings.hpp"
#include "transport/gpu_runtime.hpp"

namespace rdma_probe::agent {

// Whether Slurm, or the user, has given this process GPUs. It asks no driver.
bool step_has_gpus();

// The GPUs that the step may use, as their runtimes number them.
class StepGpus {
 public:
  // Starts the runtimes that the settings need. For the memory option that happens here, and throws where the node can
  // take no part without them. For the GPU paths of a default run it goes on while host memory is measured.
  StepGpus(const protocol::AgentSettings& settings, const std::vector<node::Gpu>& node_gpus);

  transport::GpuRuntime runtime_of(const protocol::MemoryChoice& memory) const {
    return memory.runtime.value_or(own_runtime_);
  }
  // PCI addresses by ordinal. Throws when the runtime has not started, and says why.
  const std::vector<std::string>& addresses(const protocol::MemoryChoice& memory) const;

 private:
  void start(transport::GpuRuntime runtime, bool in_background);
  void require(const protocol::MemoryChoice& memory, bool essential) const;

  transport::GpuRuntime own_runtime_;
  Deadline start_limit_;
  std::map<transport::GpuRuntime, std::shared_future<std::vector<std::string>>> runtimes_;
};

}  // namespace rdma_probe::agent
