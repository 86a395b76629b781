#pragma once

#include <string>
#include <vector>

#include "node/model.hpp"
#include "nodeconf/cpu_shape.hpp"
#include "nodeconf/slurm_config.hpp"

namespace rdma_probe::nodeconf {

struct OfferedGpu {
  const node::Gpu* gpu = nullptr;
  std::size_t index = 0;  // in the model's list, which `links` goes by
  std::string type;       // empty on all, or on none
};

// The GPUs that jobs can have, in PCI order. Throws Error for one that its driver should know and does not.
std::vector<OfferedGpu> offered_gpus(const node::NodeModel& model, bool with_types, std::vector<std::string>& notes);
// "gpu:4", or "gpu:tesla_t4:2,gpu:nvidia_l4:1"; empty without GPUs.
std::string gres_list(const std::vector<OfferedGpu>& gpus);
// The lines of gres.conf, without NodeName.
std::vector<SlurmLine> gpu_lines(const std::vector<OfferedGpu>& gpus, const CpuShape& shape, const SlurmRules& rules,
                                 std::vector<std::string>& notes);

}  // namespace rdma_probe::nodeconf
