#include "base/text.hpp"
#include "cli/commands.hpp"
#include "options/spelling.hpp"
#include "report/output.hpp"
#include "site/batch_check.hpp"

namespace rdma_probe::commands {
namespace {

// The site sets it with an argument in plugstack.conf, or else in its configuration file.
protocol::OnFail on_fail_of_the_site(const std::optional<std::string>& argument) {
  std::string text = argument.value_or("warn");
  for (const ConfigEntry& entry : argument ? std::vector<ConfigEntry>() : read_config(config_path())) {
    if (entry.section == "probe" && entry.name() == "on_fail") text = entry.value;
  }
  return enum_named<protocol::OnFail>(to_lower(trim(text))).value_or(protocol::OnFail::warn);
}

}  // namespace

ExitStatus check_batch_job_command(const cli::Arguments& arguments) {
  cli::CommandLine line("rdma-probe check-batch-job", "The check of a whole job. The plugin starts it.");
  std::optional<std::string> mode;
  std::optional<std::string> site_on_fail;
  bool only_options = false;
  bool is_heterogeneous = false;
  site::SbatchOptions sbatch_options;
  site::BatchCheck check;
  options::Options options = options::site_options();
  line.option("--mode", mode, "MODE", "The value of --rdma-probe");
  line.option(
      "--args", [&](const std::string& text) { options.read_argument_string(text); }, "OPTIONS", "--rdma-args");
  line.flag("--only-options", only_options, "Review the submission, and do no more");
  line.option(
      "--sbatch-option",
      [&](const std::string& text) {
        sbatch_options[text.substr(0, text.find('='))] = text.substr(text.find('=') + 1);
      },
      "NAME=VALUE", "One that sbatch was given");
  line.flag("--heterogeneous", is_heterogeneous, "The job has several components");
  line.option(
      "--least-nodes", [&](const std::string& text) { check.least_nodes = parse_number<std::size_t>(text); }, "COUNT",
      "The lower end of sbatch's --nodes");
  line.flag("--spares-left-out", check.spares_left_out, "The job was submitted without its spares");
  line.option(
      "--min-nodes",
      [&](const std::string& text) {
        check.unasked = true;
        check.min_nodes = parse_number<std::size_t>(text).value_or(0);
      },
      "COUNT", "The site asks for the check of jobs of this size");
  line.option("--before-step", check.before_step, "STEP", "srun asks for it, before the first step of its job");
  line.option("--site-on-fail", site_on_fail, "POLICY", "The value of on_fail in plugstack.conf");
  options.declare(line);
  line.parse(arguments);
  check.settings = options::with_spelling(options::Spelling::srun,
                                          [&] { return options::make_settings(options, mode.value_or("")); });
  report::check_output_formats(check.settings.outputs);
  if (only_options) {
    site::review_submission(check, sbatch_options, is_heterogeneous);
    return ExitStatus::healthy;
  }
  if (check.unasked) {
    check.settings.spares = 0;
    check.settings.gate.on_fail = on_fail_of_the_site(site_on_fail);
  }
  check.probe_arguments = options.command_line_words();
  check.probe_arguments.push_back("--before-step=" + check.before_step.value_or("batch"));
  if (!mode.value_or("").empty()) check.probe_arguments.push_back("--mode=" + mode.value_or(""));
  site::check_batch_job(check);
  return ExitStatus::healthy;
}

}  // namespace rdma_probe::commands
