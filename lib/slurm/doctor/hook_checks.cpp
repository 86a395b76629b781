#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "doctor/checks.hpp"
#include "doctor/paths.hpp"
#include "job/root_files.hpp"
#include "tcpx/machine_type.hpp"
#include "tcpx/trusted_paths.hpp"

namespace rdma_probe::doctor {
namespace {

// Whether a Prolog= or Epilog= line runs our program of that kind, be it through a pattern or a link.
bool hook_is_set(const SlurmSite& slurm, const std::string& key, CheckLines& seen) {
  const std::string ours = "rdma-probe-" + to_lower(key);
  bool set = false;
  for (const std::string& value : scripts_in_force(slurm.config, key, seen)) {
    const auto scripts = matching_paths(slurm.resolve(value));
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

// As the prolog judges them, which runs as root whoever runs this.
void check_trust(const SlurmSite& slurm, const Path& config_file, const tcpx::HookSettings& settings,
                 const tcpx::Profile* profile, CheckLines& seen) {
  const job::Owners owners = job::site_owners(slurm.file);
  const auto refuse = [&](const std::string& what) {
    seen.push_back(
        {CheckStatus::problem, "the prolog refuses " + what, "let only root change it and the folders above it"});
  };
  const std::pair<const char*, Path> paths[] = {
      {"its configuration", job::path_present(config_file) ? config_file : ""},
      {"state_dir", settings.job.state_dir},
      {"squeue", settings.job.squeue}};
  for (const auto& [name, path] : paths) {
    const auto reason = path.empty() ? std::nullopt : job::why_untrusted(path, owners);
    if (reason) refuse(fmt::format("{}: {}", name, *reason));
  }
  if (profile == nullptr) return;
  for (const std::string& problem : tcpx::untrusted_daemon_paths(settings.tcpx, *profile, owners)) refuse(problem);
}

CheckLine only_one_hook(const nodeconf::SlurmConfig& config, const std::string& absent) {
  const Path program = installation_prefix() / "sbin" / ("rdma-probe-" + to_lower(absent));
  const auto own = config.value(absent);
  return {CheckStatus::warning, "slurm.conf runs only one of the prolog and the epilog",
          own ? fmt::format("call {} from {}, unless it does already", program.string(), *own)
              : fmt::format("set {}={}", absent, program.string())};
}

}  // namespace

CheckLines check_hooks(const SlurmSite& slurm, const Path& config_file, const tcpx::HookSettings& settings) {
  CheckLines seen;
  const bool prolog = hook_is_set(slurm, "Prolog", seen);
  const bool epilog = hook_is_set(slurm, "Epilog", seen);
  check_repeated_list(slurm.config, "PrologFlags", seen);
  if (prolog != epilog) seen.push_back(only_one_hook(slurm.config, prolog ? "Epilog" : "Prolog"));
  // The metadata server is not asked, since a check should reach nothing but Slurm.
  const tcpx::Profile* profile = settings.tcpx.enabled ? tcpx::likely_profile_for_node(settings) : nullptr;
  // On an A3 something has to run the prolog, so there a script of the site's is taken to call it.
  if (prolog || (profile != nullptr && slurm.config.value("Prolog"))) {
    check_prolog_flags(slurm.config, seen);
    check_time_limits(slurm.config, settings, profile != nullptr, seen);
    check_trust(slurm, config_file, settings, profile, seen);
    if (profile != nullptr) check_whole_nodes(slurm.config, seen);
  }
  if (!seen.empty()) return seen;
  if (prolog) return {{CheckStatus::ok, "the prolog and the epilog are set"}};
  return {{CheckStatus::skipped, "slurm.conf does not name the prolog and the epilog; the probe works without them"}};
}

}  // namespace rdma_probe::doctor
