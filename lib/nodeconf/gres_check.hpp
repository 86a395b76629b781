#pragma once

#include "nodeconf/check.hpp"
#include "nodeconf/configured_node.hpp"

namespace rdma_probe::nodeconf {

// What gres.conf says about one node's GPUs.
struct ConfiguredGpus {
  std::vector<SlurmLine> lines;
  bool autodetect = false;
};
ConfiguredGpus configured_gpus(const SlurmConfig& gres_conf, const std::string& node_name);

// Device files, counts and cores, against the machine and the node's configured sockets.
void check_gpu_lines(const CheckedNode& node, const ConfiguredGpus& gpus, const ConfiguredCpus& cpus,
                     ConfigCheck& check);
// The Gres= of the node's line, against what slurmd would report.
void check_gpu_counts(const CheckedNode& node, const SlurmLine& node_line, const std::optional<ConfiguredGpus>& gpus,
                      ConfigCheck& check);

}  // namespace rdma_probe::nodeconf
