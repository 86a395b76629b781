#include "hooks/hook.hpp"

#include <sys/stat.h>

#include <csignal>

#include "base/text.hpp"
#include "command_line/command_line.hpp"
#include "job/log.hpp"
#include "tcpx/trusted_paths.hpp"

namespace rdma_probe::hooks {
namespace {

// For reading the configuration, and for the steps that have no time limit of their own.
constexpr Duration base_time_limit = 20s;

constexpr std::uint32_t first_job_without_allocation = 0xFFFF0000;

struct HookOptions {
  bool dry_run = false;
  std::optional<std::string> config;
  std::optional<std::string> sysroot;
};

HookOptions parse_hook_options(const Hook& hook, const std::string& program, const cli::Arguments& arguments) {
  HookOptions options;
  cli::CommandLine line(program, hook.description);
  line.flag("-n,--dry-run", options.dry_run, "Print what would be done for $SLURM_JOB_ID, and change nothing");
  line.option("--config", options.config, "FILE", "The configuration, instead of the usual rdma-probe.toml");
  line.option("--sysroot", options.sysroot, "DIR", "Take sys/, proc/ and dev/ from this folder");
  line.parse(arguments);
  if (options.config && access(options.config->c_str(), R_OK) != 0) {
    throw UsageError("cannot read {}: {}", *options.config, errno_text(errno));
  }
  return options;
}

// Being listed in another place than Prolog= or Epilog= would do harm. A wrapper that hides the variable does none.
void refuse_other_contexts(const Hook& hook) {
  const std::string context = environment_value("SLURM_SCRIPT_CONTEXT").value_or("");
  const bool known = context.starts_with("prolog_") || context.starts_with("epilog_");
  if (known && context != hook.kind + "_slurmd") {
    throw UsageError("Slurm ran this program as {}; it belongs in slurm.conf's {}= line only", context,
                     hook.kind == "prolog" ? "Prolog" : "Epilog");
  }
}

ExitStatus hook_main(const Hook& hook, const std::string& program, const HookOptions& options) {
  job::Watchdog watchdog(base_time_limit, 0);
  if (hook.run_on_controller != nullptr && environment_value("SLURM_SCRIPT_CONTEXT") == hook.kind + "_slurmctld") {
    const job::Job ended = job::job_from_environment();
    job::open_log(program, fmt::format("job {}", ended.id), "/dev/log");
    if (!options.dry_run) hook.run_on_controller(ended);
    return ExitStatus::healthy;
  }
  HookRun run{tcpx::load_trusted_hook_settings(options.config ? Path(*options.config) : config_path()), {}, watchdog};
  if (options.sysroot) run.settings.job.sysroot = std::filesystem::absolute(*options.sysroot);
  const auto id = job::parse_job_id(environment_value("SLURM_JOB_ID").value_or(""));
  // Slurm runs no epilog after `srun --no-allocate`, so nothing may be set up for it.
  if (id >= first_job_without_allocation) return ExitStatus::healthy;
  job::open_log(program, id ? fmt::format("job {}", *id) : "",
                options.dry_run ? "" : run.settings.job.sysroot / "dev/log");
  for (const std::string& problem : run.settings.problems) job::log_error("{}", problem);
  watchdog.rearm(base_time_limit + run.settings.job.cache_timeout + run.settings.tcpx.metadata_timeout, 0);
  refuse_other_contexts(hook);
  run.job = job::job_from_environment();
  // Its records name the Docker socket to use and the folders to remove.
  if (const auto reason = job::why_untrusted(run.settings.job.state_dir)) {
    throw Error("nothing is done, since state_dir cannot be trusted: {}", *reason);
  }
  return (options.dry_run ? hook.dry_run : hook.run)(run) ? ExitStatus::healthy : ExitStatus::fault;
}

}  // namespace

int run_hook(const Hook& hook, int argc, char** argv) {
  umask(022);
  std::signal(SIGPIPE, SIG_IGN);  // a restarted slurmd no longer reads our output
  std::signal(SIGCHLD, SIG_DFL);
  const std::string program = "rdma-probe-" + hook.kind;
  job::open_log(program, "", "");
  return cli::run_program(program, argc, argv, [&](const cli::Arguments& arguments) {
    const HookOptions options = parse_hook_options(hook, program, arguments);
    try {
      return hook_main(hook, program, options);
    } catch (const std::exception& error) {
      job::log_error("{}", error.what());
      return ExitStatus::healthy;
    }
  });
}

bool attempt(std::string_view what, const std::function<void()>& step) {
  try {
    step();
    return true;
  } catch (const std::exception& error) {
    job::log_warning("{} failed: {}", what, error.what());
    return false;
  }
}

}  // namespace rdma_probe::hooks
