#include <algorithm>

#include "base/json_writer.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "doctor/checks.hpp"
#include "node/discovery.hpp"
#include "options/settings.hpp"

namespace rdma_probe::commands {
namespace {

using namespace doctor;

struct Diagnosis {
  std::string schema = "rdma-probe-doctor/1";
  CheckLines checks;
  RDMA_PROBE_FIELDS(schema, checks)

  void add(const std::string& check, const CheckLines& seen) {
    for (const CheckLine& line : seen) checks.emplace_back(line).check = check;
  }
};

std::optional<SlurmSite> read_slurm_site(Diagnosis& diagnosis) {
  try {
    SlurmSite site = find_slurm_site();
    diagnosis.add("slurm", {{CheckStatus::ok, site.file.empty() ? "configless: the settings are the controller's"
                                                                : site.file.string()}});
    return site;
  } catch (const Error& error) {
    diagnosis.add("slurm", {{CheckStatus::problem, error.what(), "correct it, or name the right file in SLURM_CONF"}});
    return std::nullopt;
  }
}

CheckLines check_config(const Path& file, const tcpx::HookSettings& settings) {
  std::vector<std::string> problems = settings.problems;
  try {
    for (std::string& problem : options::probe_config_problems(read_config(file)))
      problems.push_back(std::move(problem));
  } catch (const UsageError& error) {
    if (problems.empty()) problems.emplace_back(error.what());
  }
  CheckLines seen;
  seen.reserve(problems.size());
  for (const std::string& problem : problems)
    seen.push_back({CheckStatus::problem, problem, "correct it; 'man rdma-probe.toml' lists the settings"});
  if (!seen.empty()) return seen;
  std::error_code unknown;
  return {
      {CheckStatus::ok, exists(file, unknown) ? file.string() : "there is no " + file.string() + ": defaults hold"}};
}

// Slurm gives SLURM_CONF to the plugin and the prolog. A command typed in a shell may not have it.
Path config_file_under_slurm(const std::optional<SlurmSite>& slurm, Diagnosis& diagnosis) {
  Path own = config_path();
  if (!slurm || slurm->file.empty() || environment_value("RDMA_PROBE_CONFIG")) return own;
  Path beside = slurm->resolve("rdma-probe.toml");
  std::error_code unknown;
  if (!exists(beside, unknown) || equivalent(beside, own, unknown)) return own;
  diagnosis.add("config", {{CheckStatus::warning,
                            fmt::format("srun and the prolog read {}, but 'rdma-probe run' and 'check' read {}",
                                        beside.string(), own.string()),
                            fmt::format("make {} a link to {}", own.string(), beside.string())}});
  return beside;
}

Diagnosis diagnose(const Path& sysroot) {
  Diagnosis diagnosis;
  const auto slurm = read_slurm_site(diagnosis);
  if (slurm) diagnosis.add("plugin", check_plugin(*slurm));
  const Path config_file = config_file_under_slurm(slurm, diagnosis);
  tcpx::HookSettings settings = tcpx::load_hook_settings(config_file);
  if (sysroot != "/") settings.job.sysroot = sysroot;
  diagnosis.add("config", check_config(config_file, settings));
  if (slurm) diagnosis.add("prolog", check_hooks(*slurm, config_file, settings));
  const std::vector<Nic> ports = node::discover_fabric(sysroot).nics;
  diagnosis.add("devices", check_devices(ports, sysroot));
  if (!ports.empty()) diagnosis.add("memlock", check_memlock(slurm, sysroot));
  return diagnosis;
}

}  // namespace

ExitStatus doctor_command(const cli::Arguments& arguments) {
  cli::CommandLine line("rdma-probe doctor", "Checks this node's installation, and gives the fix for each problem.");
  bool json = false;
  std::optional<std::string> sysroot;
  line.flag("--json", json, "Print JSON");
  line.option("--sysroot", sysroot, "DIR", "Read sys/, proc/ and dev/ under this folder");
  line.parse(arguments);

  const Diagnosis diagnosis = diagnose(node::source_from_options(std::nullopt, sysroot).sysroot);
  if (json) {
    fmt::print("{}", json_text(diagnosis));
  } else {
    for (const CheckLine& seen : diagnosis.checks) {
      fmt::print("{:<9}{:<9}{}\n", name_of(seen.status), seen.check, printable(seen.message));
      if (seen.fix) fmt::print("{:<18}fix: {}\n", "", printable(*seen.fix));
    }
  }
  const auto is_problem = [](const CheckLine& seen) { return seen.status == CheckStatus::problem; };
  return std::any_of(diagnosis.checks.begin(), diagnosis.checks.end(), is_problem) ? ExitStatus::fault
                                                                                   : ExitStatus::healthy;
}

}  // namespace rdma_probe::commands
