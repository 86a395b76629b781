#include "patrol/patrol.hpp"

#include <unistd.h>

#include "base/config_file.hpp"
#include "base/hostlist.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "cli/commands.hpp"
#include "job/trust.hpp"
#include "options/settings.hpp"
#include "report/output.hpp"

namespace rdma_probe::commands {

ExitStatus patrol_command(const cli::Arguments& arguments) {
  cli::CommandLine line("rdma-probe patrol",
                        "Scans the idle nodes, and says which it would drain or resume. With --drain it does so.");
  patrol::PatrolSettings settings;
  std::optional<std::string> mode;
  line.option("--mode", mode, "scan|nccl", "With nccl, nodes that have GPUs also run collectives (default: scan)");
  line.option("-p,--partition", settings.partitions, "NAMES", "Only the nodes of these partitions");
  line.option(
      "-w,--nodelist",
      [&](const std::string& text) {
        settings.nodes = expand_hostlist(text);
        if (settings.nodes.empty()) throw UsageError("-w takes a list of nodes, such as gpu07 or 'gpu[01-04]'");
      },
      "HOSTS", "Test only these nodes, drained or not, against idle nodes like them");
  line.flag("--requested", settings.only_requested, "Test only the nodes that jobs have found bad");
  line.option("--user", settings.user, "NAME", "Run its jobs as this user, where root may run none");
  line.flag("--drain", settings.acts, "Drain nodes whose own NIC is bad, and resume those that are good again");
  line.option(
      "--max-drain", [&](const std::string& text) { settings.cap = patrol::DrainCap::parse(text); }, "N|P%",
      "Drain none if more than so many would be out (default: 5%, at least one)");
  line.option(
      "--reason-prefix", [&](const std::string& text) { settings.reason_prefix = text; }, "TEXT",
      "What the reasons of its drains start with");
  line.option(
      "--state-dir", [&](const std::string& text) { settings.state_dir = text; }, "DIR",
      "Where it keeps its record, and its metrics in fabric.prom (default: /var/lib/rdma-probe)");
  line.option(
      "--wait", [&](const std::string& text) { settings.longest_wait = parse_duration(text); }, "TIME",
      "Wait so long for another patrol to end (default: not at all)");
  // Its thresholds decide which nodes root drains.
  if (std::error_code unknown; geteuid() == 0 && exists(config_path(), unknown)) {
    if (const auto reason = job::why_untrusted(config_path()))
      throw UsageError("the patrol cannot trust its configuration: {}", *reason);
  }
  options::Options options = options::site_options();
  // The patrol starts no command, and runs no soak.
  options.declare_table(line, {"on-fail", "fault-status", "spares", "max-requeues", "pattern"});
  line.parse(arguments);
  if (settings.only_requested && !settings.nodes.empty())
    throw UsageError("--requested takes its nodes from jobs' findings; leave out either it or -w");
  const std::string mode_name = to_lower(mode.value_or("scan"));
  settings.runs_nccl = mode_name == name_of(Mode::nccl);
  if (!settings.runs_nccl && mode_name != name_of(Mode::scan))
    throw UsageError("the patrol has no mode '{}'; choose scan or nccl", mode_name);
  settings.outputs = options::make_settings(options, mode_name).outputs;
  report::check_output_paths(settings.outputs);
  settings.probe_arguments = options.command_line_words();
  settings.probe_arguments.emplace_back("--no-files");
  return patrol::run_patrol(settings);
}

}  // namespace rdma_probe::commands
