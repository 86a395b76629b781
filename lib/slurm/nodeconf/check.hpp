#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "node/model.hpp"
#include "nodeconf/cpu_shape.hpp"
#include "nodeconf/slurm_config.hpp"

namespace rdma_probe::nodeconf {

struct ConfigCheck {
  std::vector<std::string> faults;  // what would drain the node or stop slurmd; each starts with its "FILE:LINE"
  std::vector<std::string> notes;   // what Slurm accepts, but is probably not meant

  template <class... Args>
  void fault(const std::string& place, fmt::format_string<Args...> format, Args&&... args) {
    faults.push_back(place + ": " + fmt::format(format, std::forward<Args>(args)...));
  }
  template <class... Args>
  void note(const std::string& place, fmt::format_string<Args...> format, Args&&... args) {
    notes.push_back(place + ": " + fmt::format(format, std::forward<Args>(args)...));
  }
};

struct CheckedNode {
  const node::NodeModel& model;
  std::string name;
  SlurmRules rules;
  // These are known only on the machine itself.
  std::optional<std::uint64_t> tmp_disk_mib;  // of the configuration's TmpFS
  std::optional<std::uint64_t> memory_mib;    // as slurmd measures it
  std::function<bool(const std::string&)> file_exists;
};

// Compares a machine with its slurm.conf, and with its gres.conf where there is one. Throws UsageError for a value
// that Slurm could not read either.
ConfigCheck check_slurm_conf(const CheckedNode& node, const SlurmConfig& slurm_conf,
                             const std::optional<SlurmConfig>& gres_conf);
// For a gres.conf alone.
ConfigCheck check_gres_conf(const CheckedNode& node, const SlurmConfig& gres_conf);

}  // namespace rdma_probe::nodeconf
