#include "base/text.hpp"
#include "cli/commands.hpp"
#include "report/document/document.hpp"
#include "report/formats.hpp"
#include "report/output.hpp"

namespace rdma_probe::commands {

ExitStatus report_command(const cli::Arguments& arguments) {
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
  const RunRecord report = report::read_report(file, report::Keep::results);
  fmt::print("{}", report::render_terminal(report, all ? report::Detail::all : report::Detail::screen));
  return ExitStatus::healthy;
}

}  // namespace rdma_probe::commands
