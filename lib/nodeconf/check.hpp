#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "node/model.hpp"
#include "nodeconf/cpu_shape.hpp"
#include "nodeconf/slurm_config.hpp"

namespace rdma_probe::nodeconf {

struct ConfigCheck {
  std::vector<std::string> faults;  // what would drain the node or stop slurmd; each starts with its "FILE:LINE"
  std::vector<std::string> notes;   // what Slurm accepts, but is probably not meant
};

struct CheckedNode {
  const node::NodeModel& model;
  std::string name;
  SlurmRules rules;
  std::optional<std::uint64_t> tmp_disk_mib;  // of the configuration's TmpFS; not checked where unknown
};

// Compares a machine with its slurm.conf, and with its gres.conf where there is one. Throws UsageError for a value
// that Slurm could not read either.
ConfigCheck check_slurm_conf(const CheckedNode& node, const SlurmConfig& slurm_conf,
                             const std::optional<SlurmConfig>& gres_conf);
// For a gres.conf alone.
ConfigCheck check_gres_conf(const CheckedNode& node, const SlurmConfig& gres_conf);

}  // namespace rdma_probe::nodeconf
