#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "commands/doctor/checks.hpp"
#include "commands/doctor/paths.hpp"

namespace rdma_probe::commands {
namespace {

// Whether a Prolog= or Epilog= line runs our program of that kind, be it through a pattern or a link.
bool hook_is_set(const SlurmSite& slurm, const std::string& key, CheckLines& seen) {
  const std::string ours = "rdma-probe-" + to_lower(key);
  bool set = false;
  for (const std::string& value : slurm.config.values(key)) {
    const auto scripts = matching_paths(slurm.folder / value);
    if (scripts.empty() && Path(value).filename() == ours) {
      set = true;
      seen.push_back({CheckStatus::problem, fmt::format("{}={} is not there, so jobs drain this node", key, value),
                      "install it on every compute node, or correct the path"});
    }
    for (const Path& script : scripts) {
      std::error_code dangling;
      const std::string name = canonical(script, dangling).filename();
      if (!name.starts_with("rdma-probe-")) continue;
      set = set || name == ours;
      if (name != ours) {
        seen.push_back(
            {CheckStatus::problem, fmt::format("{}={} runs {}", key, value, name), fmt::format("name {} there", ours)});
      } else if ((status(script, dangling).permissions() & std::filesystem::perms::owner_exec) ==
                 std::filesystem::perms::none) {
        seen.push_back({CheckStatus::problem, fmt::format("{} cannot run, so jobs drain this node", script.string()),
                        "chmod a+x it"});
      }
    }
  }
  return set;
}

void check_prolog_flags(const nodeconf::SlurmConfig& config, CheckLines& seen) {
  const auto flags = split(to_lower(config.value("PrologFlags").value_or("")), ",");
  const auto implies_alloc = [](const std::string& flag) {
    return flag == "alloc" || flag == "contain" || flag == "x11" || flag == "runinjob";
  };
  if (std::none_of(flags.begin(), flags.end(), implies_alloc)) {
    seen.push_back({CheckStatus::warning, "the prolog runs on a node only when a job's first step reaches it",
                    "add Alloc to PrologFlags in slurm.conf"});
  }
}

// Only the configuration is asked whether this is an A3, since a check should send nothing over the network.
void check_prolog_timeout(const nodeconf::SlurmConfig& config, const tcpx::HookSettings& settings, CheckLines& seen) {
  const char* key = config.value("PrologTimeout") ? "PrologTimeout" : "PrologEpilogTimeout";
  const auto limit_s = parse_number<unsigned>(config.value(key).value_or(""));
  const bool starts_daemon = settings.tcpx.enabled && !settings.tcpx.machine_type.empty();
  const Duration needed = settings.job.cache_timeout + (starts_daemon ? settings.tcpx.start_timeout : Duration{});
  if (limit_s && std::chrono::seconds(*limit_s) <= needed) {
    seen.push_back({CheckStatus::warning,
                    fmt::format("{}={} drains a node whose prolog takes the {} that it is allowed", key, *limit_s,
                                format_duration(needed)),
                    fmt::format("raise it, or lower {} in rdma-probe.toml",
                                starts_daemon ? "start_timeout_s" : "cache_timeout_s")});
  }
}

}  // namespace

CheckLines check_hooks(const SlurmSite& slurm, const tcpx::HookSettings& settings) {
  CheckLines seen;
  const bool prolog = hook_is_set(slurm, "Prolog", seen);
  const bool epilog = hook_is_set(slurm, "Epilog", seen);
  if (prolog != epilog) {
    const std::string absent = prolog ? "Epilog" : "Prolog";
    const Path program = installation_prefix() / "sbin" / ("rdma-probe-" + to_lower(absent));
    seen.push_back({CheckStatus::warning, "slurm.conf runs only one of the prolog and the epilog",
                    fmt::format("set {}={}, unless a script of yours calls it", absent, program.string())});
  }
  if (prolog) {
    check_prolog_flags(slurm.config, seen);
    check_prolog_timeout(slurm.config, settings, seen);
  }
  if (!seen.empty()) return seen;
  if (prolog) return {{CheckStatus::ok, "the prolog and the epilog are set"}};
  return {{CheckStatus::skipped, "slurm.conf does not name the prolog and the epilog; the probe works without them"}};
}

}  // namespace rdma_probe::commands
