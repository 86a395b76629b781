#pragma once

#include <cstdint>
#include <vector>

#include "nodeconf/gres_conf.hpp"

namespace rdma_probe::nodeconf {

// Those that jobs could have.
std::vector<const node::Gpu*> working_gpus(const node::NodeModel& model);
// Each MIG instance counts as one.
std::uint64_t working_gpu_count(const node::NodeModel& model);
// slurmd exits when a file is missing. Away from the machine itself, only the files of GPUs are known.
void check_device_files(const CheckedNode& node, const GresRecords& records, ConfigCheck& check);

}  // namespace rdma_probe::nodeconf
