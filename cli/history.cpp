#include "report/history/history.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "report/output.hpp"

namespace rdma_probe::commands {

ExitStatus history_command(const cli::Arguments& arguments) {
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

}  // namespace rdma_probe::commands
