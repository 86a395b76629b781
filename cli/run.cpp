#include <sys/prctl.h>

#include <csignal>

#include "agent/agent.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "coordinator/coordinator.hpp"
#include "options/perftest.hpp"
#include "report/wording.hpp"
#include "site/probe_process.hpp"

namespace rdma_probe::commands {
namespace {

options::RunSettings checked_settings(const options::Options& options, std::string_view mode,
                                      options::Spelling spelling, bool under_slurm) {
  return options::with_spelling(spelling, [&] {
    options::RunSettings settings = options::make_settings(options, mode);
    if (settings.spares > 0 && options.find("spares")->source == options::OptionSource::command_line)
      throw UsageError("--spares is for sbatch, whose script then starts on the good nodes");
    coordinator::prepare_run(settings, under_slurm);
    return settings;
  });
}

}  // namespace

ExitStatus run_command(const cli::Arguments& arguments) {
  cli::CommandLine command_line("rdma-probe run",
                                std::string("Probes the fabric between nodes, without the plugin or without Slurm.\n") +
                                    report::findings_page_hint);
  std::vector<std::string> mode;
  std::optional<std::string> nodes;
  std::optional<std::string> launcher_name;
  std::optional<std::string> launcher_args;
  std::optional<std::string> agent_path;
  bool sudo = false;
  command_line.remaining("MODE", mode,
                         "pair, matrix, scan, full, soak or nccl (default: pair up to two nodes, scan above)");
  command_line.option("-w,--nodelist", nodes, "HOSTS", "The nodes, the first serving; for ssh [user@]host[:port]");
  command_line.option("--launcher", launcher_name, "srun|ssh|local", "What starts the agents (default: srun)");
  command_line.option("--launcher-args", launcher_args, "OPTIONS", "Options for srun or ssh");
  command_line.option("--agent-path", agent_path, "FILE", "Where rdma-probe is on the nodes (default: as here)");
  command_line.flag("--sudo", sudo, "With ssh, start the agents through sudo");
  options::Options options = options::site_options();
  options.declare(command_line);
  command_line.parse(arguments);
  for (const std::string& word : mode) options::refuse_unless_mode(word);

  const std::string name = to_lower(launcher_name.value_or("srun"));
  options::RunSettings settings = checked_settings(options, join(mode, " "), options::Spelling::run, name == "srun");
  coordinator::LaunchRequest request{nodes.value_or(""), split_shell_words(launcher_args.value_or("")),
                                     agent_path ? Path(*agent_path) : own_program_path(), sudo};
  if (sudo && name != "ssh") throw UsageError("--sudo goes with --launcher ssh");
  if (name == "srun")
    return coordinator::coordinate(settings, *coordinator::make_srun_launcher(settings, std::move(request)));
  if (name == "ssh") return coordinator::coordinate(settings, *coordinator::make_ssh_launcher(request));
  if (name != "local") throw UsageError("unknown launcher '{}'; choose from srun, ssh, local", name);
  if (nodes) settings.notes.emplace_back("-w was ignored: the local launcher runs both ends on this machine");
  return coordinator::coordinate(settings, *coordinator::make_local_launcher(request));
}

ExitStatus coordinate_command(const cli::Arguments& arguments) {
  cli::CommandLine command_line("rdma-probe coordinate",
                                "The coordinator of `srun --rdma-probe`. The plugin starts it.");
  std::optional<std::string> mode;
  coordinator::SrunCall call = coordinator::call_in_this_environment();
  bool command_follows = false;
  options::Options options = options::site_options();
  command_line.option("--mode", mode, "MODE", "The value of --rdma-probe");
  const auto text_option = [&](const char* name, std::string& value, const char* help) {
    command_line.option(
        name, [&value](const std::string& text) { value = text; }, "TEXT", help);
  };
  text_option("--nodelist", call.named_nodes, "The value of srun's -w");
  text_option("--exclude", call.excluded_nodes, "The value of srun's -x");
  text_option("--srun-options", call.other_options, "srun's other options, to suggest a command with");
  text_option("--command", call.command, "The step's command, for the same");
  command_line.flag(
      "--inside-job", [&](bool) { call.inside_job = true; }, "srun was given --jobid");
  std::vector<std::string> first_words;
  command_line.option(
      "--command-word", [&](const std::string& word) { first_words.push_back(word); }, "WORD", "To find its NCCL by");
  command_line.flag("--command-follows", command_follows, "The step has a command");
  command_line.option(
      "--args", [&](const std::string& text) { options.read_argument_string(text); }, "OPTIONS", "--rdma-args");
  options.declare(command_line);
  command_line.parse(arguments);
  options::RunSettings settings = checked_settings(options, mode.value_or(""), options::Spelling::srun, true);
  if (settings.agent.nccl) settings.agent.nccl->command = first_words;
  const auto launcher = coordinator::make_plugin_launcher(settings, std::move(call), command_follows);
  return options::with_spelling(launcher->spelling, [&] { return coordinator::coordinate(settings, *launcher); });
}

ExitStatus coordinate_step_command(const cli::Arguments& arguments) {
  cli::CommandLine command_line("rdma-probe coordinate-step", "A run for the patrol, or for the check of a batch job.");
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  std::optional<std::string> mode;
  std::optional<std::string> nodes;
  coordinator::LaunchRequest request{.agent_path = own_program_path()};
  std::optional<std::string> before_step;
  bool no_files = false;
  std::optional<std::string> output_suffix;
  options::Options options = options::site_options();
  command_line.option("--mode", mode, "MODE", "The pattern");
  command_line.option("--nodelist", nodes, "HOSTS", "The nodes (default: the job's)");
  command_line.option(
      "--srun-option", [&](const std::string& word) { request.arguments.push_back(word); }, "WORD", "For srun");
  command_line.option("--before-step", before_step, "STEP", "It is the check of a job, before this step or `batch`");
  command_line.flag("--no-files", no_files, "The caller writes the output files");
  command_line.option("--output-suffix", output_suffix, "TEXT", "For the output files' names, before the extension");
  options.declare(command_line);
  command_line.parse(arguments);
  const options::Spelling spelling = before_step ? options::Spelling::srun : options::Spelling::run;
  return options::with_spelling(spelling, [&] {
    options::RunSettings settings = options::make_settings(options, mode.value_or(""));
    if (no_files) settings.outputs.clear();
    for (Path& path : settings.outputs)
      path.replace_filename(path.stem().string() + output_suffix.value_or("") + path.extension().string());
    coordinator::prepare_run(settings, true);
    request.nodes = nodes.value_or("");
    const auto launcher = coordinator::make_srun_launcher(settings, std::move(request));
    launcher->spelling = spelling;
    launcher->srun_call = {};
    launcher->may_requeue = false;
    launcher->report_descriptor = site::report_descriptor;
    launcher->step_id = before_step;
    launcher->tells_site = before_step.has_value();
    return coordinator::coordinate(settings, *launcher);
  });
}

ExitStatus agent_command(const cli::Arguments& arguments) {
  cli::CommandLine command_line("rdma-probe agent", "Measures on one node. The plugin or a launcher starts it.");
  agent::AgentStart start;
  command_line.flag("--stdio", start.over_stdio, "Talk to the coordinator over standard input and output");
  command_line.flag("--plugin", start.under_plugin, "Report to the plugin");
  command_line.flag("--held-task", start.task_is_held, "The task starts the ranks, in its container");
  command_line.parse(arguments);
  start.spell_options = [spelling = start.under_plugin ? options::Spelling::srun : options::Spelling::run](
                            std::string_view text) { return options::spell_options(text, spelling); };
  agent::run_agent(start);
}

}  // namespace rdma_probe::commands
