#include "base/text.hpp"
#include "cli/commands.hpp"
#include "coordinator/conclusion.hpp"
#include "options/option_table.hpp"
#include "options/policy.hpp"
#include "options/settings.hpp"
#include "report/document/document.hpp"
#include "report/formats.hpp"
#include "report/output.hpp"

namespace rdma_probe::commands {

ExitStatus judge_command(const cli::Arguments& arguments) {
  std::string file;
  std::vector<Path> outputs;
  std::map<std::string, std::string> changed;
  bool all = false;
  cli::CommandLine line("rdma-probe judge",
                        "Judges a saved report's results again, with no traffic, under the [judge] table of "
                        "rdma-probe.toml. The status is that of a run.");
  line.required("REPORT", file, "A report that a run saved as JSON");
  for (const options::OptionInfo& option : options::option_table) {
    if (option.name != "min-gbps" && option.name != "max-latency-us" && option.name != "rails") continue;
    const std::string name(option.name);
    line.option(
        "--" + name, [&changed, name](const std::string& text) { changed[name] = text; }, std::string(option.value),
        std::string(option.help));
  }
  const auto add_outputs = [&outputs](const std::string& list) {
    for (const std::string& name : split(list, ",")) outputs.emplace_back(name);
  };
  line.option("-o,--output", add_outputs, "FILES", "Also write these, comma-separated: .json, .html, .csv, .prom");
  line.flag("--all", all, "List every result, finding and note, however large the run");
  line.parse(arguments);
  const PlanSettings bounds = options::plan_settings_from(changed, "--");
  report::check_output_paths(outputs);

  RunRecord saved = report::read_report(file);
  options::read_policy(read_config(config_path()), saved.policy);
  if (bounds.min_gbps) saved.settings.min_gbps = bounds.min_gbps;
  if (bounds.max_latency_us) saved.settings.max_latency_us = bounds.max_latency_us;
  if (bounds.rails) saved.settings.rails = bounds.rails;
  for (const auto& [name, text] : changed) saved.options[name] = text;

  saved = coordinator::judge_again(std::move(saved));
  fmt::print("{}", report::render_terminal(saved, all ? report::Detail::all : report::Detail::screen));
  const bool written = report::write_outputs(saved, outputs);
  return saved.verdict == Verdict::healthy && !written ? ExitStatus::untested : exit_status_of(saved.verdict);
}

}  // namespace rdma_probe::commands
