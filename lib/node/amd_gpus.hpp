#pragma once

#include <vector>

#include "node/model.hpp"
#include "node/sysfs.hpp"

namespace rdma_probe::node {

// Adds the model, render node and XGMI links of the AMD GPUs, and puts a partitioned one's partitions in its place.
void ask_amd_driver(std::vector<Gpu>& gpus, const Path& sysroot, Problems& problems);

}  // namespace rdma_probe::node
