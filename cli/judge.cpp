#include "base/text.hpp"
#include "cli/commands.hpp"
#include "options/option_table.hpp"
#include "options/policy.hpp"
#include "options/settings.hpp"
#include "report/json_file.hpp"
#include "report/output.hpp"
#include "report/replay.hpp"
#include "report/terminal.hpp"

namespace rdma_probe::commands {
namespace {

using OptionTexts = std::map<std::string, std::string>;

PlanSettings settings_from(const OptionTexts& texts, const std::string& origin) {
  options::Options given;
  for (const options::OptionInfo& option : options::option_table) {
    const auto text = texts.find(std::string(option.name));
    if (text == texts.end()) continue;
    given.read_config_entry({.key = text->first, .value = text->second, .place = origin + text->first});
  }
  return options::make_settings(given, "").plan;
}

}  // namespace

ExitStatus judge_command(const cli::Arguments& arguments) {
  std::string file;
  std::vector<Path> outputs;
  OptionTexts changed;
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
  const PlanSettings bounds = settings_from(changed, "--");
  report::check_output_paths(outputs);

  report::Report saved = report::read_report(file);
  const bool has_settings = saved.assessment.settings.has_value();
  Evidence evidence =
      report::evidence_of(saved, has_settings ? PlanSettings{} : settings_from(saved.run.options, file + ": "));
  options::read_policy(read_config(config_path()), evidence.policy);
  if (bounds.min_gbps) evidence.settings.min_gbps = bounds.min_gbps;
  if (bounds.max_latency_us) evidence.settings.max_latency_us = bounds.max_latency_us;
  if (bounds.rails) evidence.settings.rails = bounds.rails;
  for (const auto& [name, text] : changed) saved.run.options[name] = text;

  report::take_verdict(saved, plan::Probe(std::move(evidence)));
  fmt::print("{}", report::render_terminal(saved, all ? report::Detail::all : report::Detail::screen));
  const bool written = report::write_outputs(saved, outputs);
  const Verdict verdict = saved.assessment.verdict;
  if (verdict == Verdict::faulty) return ExitStatus::fault;
  return verdict == Verdict::healthy && written ? ExitStatus::healthy : ExitStatus::untested;
}

}  // namespace rdma_probe::commands
