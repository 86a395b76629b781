#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "node/model.hpp"

namespace rdma_probe::nodeconf {

// A feature holds only letters, digits and "_.-": other characters break the line or are operators of --constraint.
// Each of these is empty where the model names nothing.
std::string cpu_feature(std::string_view model);  // Xeon-E5-2690v4
std::string gpu_feature(std::string_view model);  // H100-80GB-HBM3
// The CPU, then GPU models in PCI order, then the kinds of fabric that have a port which is not down.
std::vector<std::string> node_features(const node::NodeModel& model);

// A GRES type as Slurm's autodetection spells it, cut before anything that a Gres= list cannot hold.
std::string gpu_type(std::string_view model);

}  // namespace rdma_probe::nodeconf
