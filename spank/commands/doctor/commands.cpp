#include <algorithm>

#include "base/json.hpp"
#include "base/text.hpp"
#include "cli/command_line.hpp"
#include "commands/doctor/checks.hpp"
#include "commands/groups.hpp"
#include "node/discovery.hpp"
#include "options/settings.hpp"

namespace rdma_probe::commands {
namespace {

struct Diagnosis {
  std::string schema = "rdma-probe-doctor/1";
  CheckLines checks;
  RDMA_PROBE_FIELDS(schema, checks)

  void add(const std::string& check, const CheckLines& seen) {
    for (const CheckLine& line : seen) checks.emplace_back(line).check = check;
  }
};

std::optional<SlurmSite> read_slurm_site(Diagnosis& diagnosis) {
  const Path file = std::filesystem::absolute(nodeconf::slurm_config_path());
  try {
    SlurmSite site{nodeconf::read_slurm_config(file), file.parent_path()};
    diagnosis.add("slurm", {{CheckStatus::ok, file.string()}});
    return site;
  } catch (const UsageError& error) {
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

Diagnosis diagnose(const Path& sysroot) {
  Diagnosis diagnosis;
  const auto slurm = read_slurm_site(diagnosis);
  if (slurm) diagnosis.add("plugin", check_plugin(*slurm));
  const tcpx::HookSettings settings = tcpx::load_hook_settings(config_path());
  diagnosis.add("config", check_config(config_path(), settings));
  if (slurm) diagnosis.add("prolog", check_hooks(*slurm, settings));
  const std::vector<Nic> ports = node::discover_fabric(sysroot).nics;
  diagnosis.add("devices", check_devices(ports, sysroot));
  if (!ports.empty()) diagnosis.add("memlock", check_memlock(slurm, sysroot));
  return diagnosis;
}

ExitStatus doctor_command(const cli::Arguments& arguments) {
  cli::CommandLine line("rdma-probe doctor", "Checks this node's installation, and gives the fix for each problem.");
  bool json = false;
  std::optional<std::string> sysroot;
  line.flag("--json", json, "Print JSON");
  line.option("--sysroot", sysroot, "DIR", "Read sys/, proc/ and dev/ under this folder");
  line.parse(arguments);

  const Diagnosis diagnosis = diagnose(node::source_from_options(std::nullopt, sysroot).sysroot);
  if (json) {
    fmt::print("{}", dump_json(to_json_value(diagnosis)));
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

}  // namespace

std::vector<cli::Command> doctor_commands() { return {{"doctor", "Check this node's installation", doctor_command}}; }

}  // namespace rdma_probe::commands
