#include "site/patrol.hpp"
#include "cli/commands.hpp"
#include "options/settings.hpp"
#include "report/output.hpp"

namespace rdma_probe::commands {

ExitStatus patrol_command(const cli::Arguments& arguments) {
  cli::CommandLine line("rdma-probe patrol",
                        "Scans the idle nodes, and says which it would drain or resume. With --drain it does so.");
  site::PatrolSettings settings;
  line.option("-p,--partition", settings.partitions, "NAMES", "Only the nodes of these partitions");
  line.flag("--drain", settings.acts, "Drain nodes whose own NIC is bad, and resume those that are good again");
  line.option(
      "--max-drain", [&](const std::string& text) { settings.cap = site::DrainCap::parse(text); }, "N|P%",
      "Drain none if more than so many would be out (default: 5%, at least one)");
  line.option(
      "--reason-prefix", [&](const std::string& text) { settings.reason_prefix = text; }, "TEXT",
      "What the reasons of its drains start with");
  line.option(
      "--state-dir", [&](const std::string& text) { settings.state_dir = text; }, "DIR",
      "Where it records its drains (default: /var/lib/rdma-probe)");
  options::Options options = options::site_options();
  options.declare_table(line);
  line.parse(arguments);
  settings.outputs = options::make_settings(options, "scan").outputs;
  report::check_output_paths(settings.outputs);
  settings.probe_arguments = options.command_line_words();
  settings.probe_arguments.emplace_back("--no-files");
  // No prolog of a job has to end first.
  if (options.find("start-timeout") == nullptr) settings.probe_arguments.emplace_back("--start-timeout=60s");
  return site::patrol(settings);
}

}  // namespace rdma_probe::commands
