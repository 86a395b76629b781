#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/fields.hpp"
#include "doctor/slurm_site.hpp"
#include "model/nic.hpp"
#include "tcpx/settings.hpp"

namespace rdma_probe::doctor {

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

// Each gives only what is wrong, or one line that says what is right.
CheckLines check_plugin(const SlurmSite& slurm);
CheckLines check_hooks(const SlurmSite& slurm, const Path& config_file, const tcpx::HookSettings& settings);
CheckLines check_devices(const std::vector<Nic>& ports, const Path& sysroot);
CheckLines check_memlock(const std::optional<SlurmSite>& slurm, const Path& sysroot);

// Parts of those, which add what is wrong to `seen`.
void check_time_limits(const nodeconf::SlurmConfig& config, const tcpx::HookSettings& settings, bool has_daemon,
                       CheckLines& seen);
void check_whole_nodes(const nodeconf::SlurmConfig& config, CheckLines& seen);
void check_repeated_list(const nodeconf::SlurmConfig& config, const std::string& key, CheckLines& seen);
void check_repeated_value(const nodeconf::SlurmConfig& config, const std::string& key, CheckLines& seen);
// The values of Prolog= or Epilog= that this Slurm runs.
std::vector<std::string> scripts_in_force(const nodeconf::SlurmConfig& config, const std::string& key,
                                          CheckLines& seen);

}  // namespace rdma_probe::doctor
