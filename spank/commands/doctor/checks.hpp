#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/fields.hpp"
#include "model/nic.hpp"
#include "nodeconf/slurm_config.hpp"
#include "tcpx/settings.hpp"

namespace rdma_probe::commands {

enum class CheckStatus { ok, skipped, warning, problem };
RDMA_PROBE_ENUM_NAMES(CheckStatus, "ok", "skipped", "warning", "problem")

struct CheckLine {
  CheckStatus status = CheckStatus::ok;
  std::string message;
  std::optional<std::string> fix;
  std::string check;
  RDMA_PROBE_FIELDS(check, status, message, fix)
};

using CheckLines = std::vector<CheckLine>;

struct SlurmSite {
  nodeconf::SlurmConfig config;
  Path folder;  // of slurm.conf, which relative paths in it start from
};

// Each gives only what is wrong, or one line that says what is right.
CheckLines check_plugin(const SlurmSite& slurm);
CheckLines check_hooks(const SlurmSite& slurm, const tcpx::HookSettings& settings);
CheckLines check_devices(const std::vector<Nic>& ports, const Path& sysroot);
CheckLines check_memlock(const std::optional<SlurmSite>& slurm, const Path& sysroot);

}  // namespace rdma_probe::commands
