#include <poll.h>

#include <algorithm>
#include <cstdio>

#include "base/descriptor.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/job_gpus.hpp"
#include "report/document/document.hpp"
#include "report/export/mooncake_records.hpp"
#include "report/export/nic_exports.hpp"
#include "report/output.hpp"

namespace rdma_probe::commands {
namespace {

struct ExportRequest {
  std::string format;
  std::string report;
  std::optional<std::string> file;
  std::optional<std::string> node;
  bool overwrite = false;
};

struct NicFormat {
  std::string_view name;
  decltype(&report::export_nccl) render;
};

constexpr std::array<NicFormat, 3> nic_formats{{{"mooncake-nics", report::export_mooncake_nics},
                                                {"tent-rails", report::export_tent_rails},
                                                {"nccl", report::export_nccl}}};
constexpr std::string_view format_choices = "mooncake, mooncake-nics, tent-rails or nccl";

void print_warnings(const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) fmt::print(stderr, "rdma-probe: warning: {}\n", printable(warning));
}

bool answered_yes(const std::string& question) {
  if (isatty(STDIN_FILENO) == 0) return false;
  fmt::print(stderr, "{} [y/N] ", printable(question));
  std::string answer;
  if (wait_for(STDIN_FILENO, POLLIN, Deadline(5min))) read_some(STDIN_FILENO, answer);
  answer = to_lower(trim(answer));
  return answer == "y" || answer == "yes";
}

void export_topology(const ExportRequest& request) {
  if (request.node) throw UsageError("--node does not apply to mooncake, which exports every pair of hosts");
  std::vector<std::string> warnings;
  const std::vector<report::MooncakeRecord> records =
      report::mooncake_records(report::read_report(request.report, report::Keep::results), warnings);
  print_warnings(warnings);
  if (!request.file) return fmt::print("{}", report::topology_text(records));
  const std::string& file = *request.file;
  report::merge_into_topology(file, records, [&](const report::MooncakeRecord& record) {
    const std::string clash =
        fmt::format("{} already has a record from {} to {}", file, record.src_host, record.dst_host);
    if (request.overwrite || answered_yes(clash + ". Replace it?")) return;
    throw UsageError("{}, and is unchanged; --overwrite replaces the record", clash);
  });
}

void export_nics(const ExportRequest& request) {
  const auto* format = std::find_if(nic_formats.begin(), nic_formats.end(),
                                    [&](const NicFormat& known) { return known.name == request.format; });
  if (format == nic_formats.end()) throw UsageError("unknown format '{}'; choose {}", request.format, format_choices);
  std::vector<std::string> warnings;
  RunRecord report = report::read_report(request.report, report::Keep::results);
  std::optional<std::string> node = request.node;
  if (format->name == "mooncake-nics") number_gpus_as_the_job_does(report, node, warnings);
  const std::string text = format->render(report, node, warnings);
  print_warnings(warnings);
  if (!request.file) return fmt::print("{}", text);
  std::error_code error;
  if (std::filesystem::equivalent(*request.file, request.report, error)) {
    throw UsageError("--file {} is the report itself; choose another name", *request.file);
  }
  write_file_atomically(report::writable_target(*request.file), text);
}

}  // namespace

ExitStatus export_command(const cli::Arguments& arguments) {
  ExportRequest request;
  cli::CommandLine line("rdma-probe export", "Turns a report into the files and settings that transfer engines read.");
  line.required("FORMAT", request.format, std::string(format_choices));
  line.required("REPORT", request.report, "A report that a run saved as JSON");
  line.option("--file", request.file, "FILE", "Write here instead of to standard output; mooncake merges into it");
  line.flag("--overwrite", request.overwrite, "mooncake: replace the file's record of the same two hosts");
  line.option("--node", request.node, "NAME", "For this node alone, instead of what suits every node");
  line.parse(arguments);
  request.format = to_lower(request.format);
  if (request.format == "mooncake") {
    export_topology(request);
  } else {
    export_nics(request);
  }
  return ExitStatus::healthy;
}

}  // namespace rdma_probe::commands
