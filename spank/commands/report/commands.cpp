#include "commands/report/commands.hpp"
#include "base/text.hpp"
#include "cli/command_line.hpp"
#include "commands/groups.hpp"
#include "report/comparison.hpp"
#include "report/export/mooncake_topology.hpp"
#include "report/history/history.hpp"
#include "report/json_file.hpp"
#include "report/output.hpp"
#include "report/terminal.hpp"

namespace rdma_probe::commands {
namespace {

ExitStatus show_report(const cli::Arguments& arguments) {
  std::string file;
  std::vector<Path> outputs;
  bool all = false;
  const auto add_outputs = [&outputs](const std::string& list) {
    const std::vector<std::string> names = split(list, ",");
    if (names.empty()) throw UsageError("--output needs a file name, such as report.html");
    outputs.insert(outputs.end(), names.begin(), names.end());
  };
  cli::CommandLine line("rdma-probe report", "Shows a saved report, or converts it.");
  line.required("FILE", file, "A report that a run saved as JSON");
  line.option("-o,--output", add_outputs, "FILES", "Write these instead, comma-separated: .html, .csv, .prom, .json");
  line.flag("--all", all, "List every result, finding and note, however large the run");
  line.parse(arguments);
  report::check_output_paths(outputs);
  if (!outputs.empty()) return report::convert_report(file, outputs) ? ExitStatus::healthy : ExitStatus::untested;
  const report::Report report = report::read_report(file, {.evidence = false});
  fmt::print("{}", report::render_terminal(report, all ? report::Detail::all : report::Detail::screen));
  return ExitStatus::healthy;
}

void add_tolerance(cli::CommandLine& line, const std::string& name, double& percent, std::string_view figure) {
  const auto take = [name, &percent](std::string_view text) {
    const auto number = parse_number<double>(text.ends_with('%') ? text.substr(0, text.size() - 1) : text);
    if (!number || *number < 0) throw UsageError("{} takes a percentage, such as 10, and not '{}'", name, text);
    percent = *number;
  };
  line.option(name, take, "PERCENT", fmt::format("How far {} may move and count as unchanged ({})", figure, percent));
}

ExitStatus compare(const cli::Arguments& arguments) {
  std::string old_file;
  std::string new_file;
  report::Tolerances tolerances;
  bool json = false;
  cli::CommandLine line("rdma-probe compare",
                        "Shows what changed between two reports. The status is 1 on a regression.");
  line.required("OLD", old_file, "The earlier report");
  line.required("NEW", new_file, "The later report");
  add_tolerance(line, "--tolerance", tolerances.bandwidth_percent, "bandwidth");
  add_tolerance(line, "--latency-tolerance", tolerances.latency_percent, "median latency");
  line.flag("--json", json, "Print JSON");
  line.parse(arguments);
  const report::Comparison comparison = report::compare_reports(old_file, new_file, tolerances);
  fmt::print("{}", json ? report::comparison_json(comparison) : report::comparison_text(comparison));
  return comparison.regression ? ExitStatus::fault : ExitStatus::healthy;
}

ExitStatus show_history(const cli::Arguments& arguments) {
  std::vector<std::string> places;
  std::optional<std::string> output;
  bool json = false;
  cli::CommandLine line(
      "rdma-probe history",
      "Lists the NICs that fail repeatedly, sit under their peers or decline. The status is 1 if there are any.");
  line.remaining("REPORTS", places, "JSON reports, or folders of them");
  line.option("-o,--output", output, "FILE", "Also write an .html page with each NIC's trend, or a .json file");
  line.flag("--json", json, "Print JSON");
  line.parse(arguments);
  const std::string extension = to_lower(Path(output.value_or("none.html")).extension().string());
  if (extension != ".html" && extension != ".json")
    throw UsageError("cannot tell the format of '{}'; end its name in .html or .json", output.value_or(""));
  const Path target = output ? report::writable_target(*output) : Path();

  const report::History history = report::read_history({places.begin(), places.end()});
  for (const std::string& problem : history.skipped)
    fmt::print(stderr, "rdma-probe: passed over: {}\n", printable(problem));
  fmt::print("{}", json ? report::history_json(history) : report::history_text(history));
  if (output)
    write_file_atomically(target, extension == ".html" ? report::history_html(history) : report::history_json(history));
  return history.marked_nics() > 0 ? ExitStatus::fault : ExitStatus::healthy;
}

ExitStatus match(const cli::Arguments& arguments) {
  std::string file;
  cli::CommandLine line("rdma-probe match",
                        "Prints Mooncake's cluster-topology.json with its NICs matched for least latency.");
  line.required("FILE", file, "The topology file, which is not changed");
  line.parse(arguments);
  fmt::print("{}", report::rematch_topology(file));
  return ExitStatus::healthy;
}

}  // namespace

std::vector<cli::Command> report_commands() {
  return {{"report", "Show a saved report, or convert it to HTML, CSV or Prometheus metrics", show_report},
          {"judge", "Judge a saved report again, or under other thresholds, with no traffic", judge_report},
          {"compare", "Show what changed between two reports", compare},
          {"history", "List the NICs that fail repeatedly or decline, from many reports", show_history},
          {"match", "Match the NICs of Mooncake's cluster-topology.json for least latency", match},
          {"export", "Turn a report into settings for Mooncake, TENT, NCCL or UCX", export_report}};
}

}  // namespace rdma_probe::commands
