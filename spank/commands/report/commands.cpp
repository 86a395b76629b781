#include "base/text.hpp"
#include "cli/command_line.hpp"
#include "commands/groups.hpp"
#include "commands/report/export_command.hpp"
#include "report/comparison.hpp"
#include "report/export/mooncake_topology.hpp"
#include "report/json_file.hpp"
#include "report/output.hpp"
#include "report/terminal.hpp"

namespace rdma_probe {
namespace {

ExitStatus show_report(const Arguments& arguments) {
  std::string file;
  std::vector<Path> outputs;
  bool all = false;
  const auto add_outputs = [&outputs](const std::string& list) {
    const std::vector<std::string> names = split(list, ",");
    if (names.empty()) throw UsageError("--output needs a file name, such as report.html");
    outputs.insert(outputs.end(), names.begin(), names.end());
  };
  CommandLine line("rdma-probe report", "Shows a saved report, or converts it.");
  line.required("FILE", file, "A report that a run saved as JSON");
  line.option("-o,--output", add_outputs, "FILES", "Write these instead, comma-separated: .html, .csv, .prom, .json");
  line.flag("--all", all, "List every result, finding and note, however large the run");
  line.parse(arguments);
  check_output_paths(outputs);
  const std::string json = read_text_file(file, max_report_bytes);
  const Report report = parse_report(json, file);
  if (!outputs.empty()) return write_outputs(report, outputs, json) ? ExitStatus::healthy : ExitStatus::untested;
  fmt::print("{}", render_terminal(report, all ? Detail::all : Detail::screen));
  return ExitStatus::healthy;
}

void add_tolerance(CommandLine& line, const std::string& name, double& percent, std::string_view figure) {
  const auto take = [name, &percent](std::string_view text) {
    const auto number = parse_number<double>(text.ends_with('%') ? text.substr(0, text.size() - 1) : text);
    if (!number || *number < 0) throw UsageError("{} takes a percentage, such as 10, and not '{}'", name, text);
    percent = *number;
  };
  line.option(name, take, "PERCENT", fmt::format("How far {} may move and count as unchanged ({})", figure, percent));
}

ExitStatus compare(const Arguments& arguments) {
  std::string old_file;
  std::string new_file;
  Tolerances tolerances;
  bool json = false;
  CommandLine line("rdma-probe compare", "Shows what changed between two reports. The status is 1 on a regression.");
  line.required("OLD", old_file, "The earlier report");
  line.required("NEW", new_file, "The later report");
  add_tolerance(line, "--tolerance", tolerances.bandwidth_percent, "bandwidth");
  add_tolerance(line, "--latency-tolerance", tolerances.latency_percent, "median latency");
  line.flag("--json", json, "Print JSON");
  line.parse(arguments);
  const Report before = read_report(old_file);
  const Comparison comparison = compare_reports(before, read_report(new_file), tolerances);
  fmt::print("{}", json ? comparison_json(comparison) : comparison_text(comparison));
  return comparison.regression ? ExitStatus::fault : ExitStatus::healthy;
}

ExitStatus match(const Arguments& arguments) {
  std::string file;
  CommandLine line("rdma-probe match",
                   "Prints Mooncake's cluster-topology.json with its NICs matched for least latency.");
  line.required("FILE", file, "The topology file, which is not changed");
  line.parse(arguments);
  fmt::print("{}", rematch_topology(file));
  return ExitStatus::healthy;
}

}  // namespace

std::vector<Command> report_commands() {
  return {{"report", "Show a saved report, or convert it to HTML, CSV or Prometheus metrics", show_report},
          {"compare", "Show what changed between two reports", compare},
          {"match", "Match the NICs of Mooncake's cluster-topology.json for least latency", match},
          {"export", "Turn a report into settings for Mooncake, TENT, NCCL or UCX", export_report}};
}

}  // namespace rdma_probe
