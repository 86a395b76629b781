#include "base/json_writer.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "report/comparison.hpp"

namespace rdma_probe::commands {
namespace {

void add_tolerance(cli::CommandLine& line, const std::string& name, double& percent, std::string_view figure) {
  const auto take = [name, &percent](std::string_view text) {
    const auto number = parse_number<double>(text.ends_with('%') ? text.substr(0, text.size() - 1) : text);
    if (!number || *number < 0) throw UsageError("{} takes a percentage, such as 10, and not '{}'", name, text);
    percent = *number;
  };
  line.option(name, take, "PERCENT", fmt::format("How far {} may move and count as unchanged ({})", figure, percent));
}

}  // namespace

ExitStatus compare_command(const cli::Arguments& arguments) {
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
  fmt::print("{}", json ? json_text(comparison, json_of_measurements) : report::comparison_text(comparison));
  return comparison.regression ? ExitStatus::fault : ExitStatus::healthy;
}

}  // namespace rdma_probe::commands
