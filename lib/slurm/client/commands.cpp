#include "client/commands.hpp"

#include "base/error.hpp"
#include "base/text.hpp"

namespace rdma_probe::slurm {
namespace {

std::string answer_in(ProcessOutput output) {
  if (output.status != 0)
    throw Error("Slurm answered '{}'", join(split(output.err.empty() ? output.out : output.err, "\n"), "; "));
  return std::move(output.out);
}

}  // namespace

ProcessOutput run(std::vector<std::string> argv, const Call& call) {
  ProcessSpec spec{.argv = std::move(argv), .environment = call.environment.value_or(environment_with({}))};
  // A user's own filters and formats would change the answer.
  std::erase_if(*spec.environment, [](const std::string& entry) {
    return entry.starts_with("SQUEUE_") || entry.starts_with("SINFO_") || entry.starts_with("SCONTROL_") ||
           entry.starts_with("SLURM_CLUSTERS=");
  });
  return run_process(spec, call.input, call.deadline);
}

std::string ask(std::vector<std::string> argv, const Call& call) { return answer_in(run(std::move(argv), call)); }

void check_job_id(std::string_view id) {
  const std::size_t mark = id.find_first_of("_+");
  if (parse_number<std::uint32_t>(id.substr(0, mark)).value_or(0) == 0 ||
      (mark != std::string_view::npos && !parse_number<std::uint32_t>(id.substr(mark + 1))))
    throw UsageError("'{}' is not a job's ID; write it as squeue does: 12, 12_3 or 12+1", id);
}

Row columns_of(std::string_view line, std::size_t count) {
  Row columns;
  while (columns.size() + 1 < count) {
    const std::size_t bar = line.find('|');
    if (bar == std::string_view::npos) throw Error("Slurm gave a line with too few columns: '{}'", line);
    columns.emplace_back(trim(line.substr(0, bar)));
    line.remove_prefix(bar + 1);
  }
  columns.emplace_back(trim(line));
  return columns;
}

std::vector<Row> squeue(std::vector<std::string> options, std::size_t column_count, const Call& call,
                        const std::string& program) {
  options.insert(options.begin(), {program, "--noheader", "--all", "--array"});
  ProcessOutput output = run(std::move(options), call);
  std::vector<Row> rows;
  if (output.status != 0 && output.err.find("Invalid job id") != std::string::npos) return rows;
  for (const std::string& line : split(answer_in(std::move(output)), "\n"))
    rows.push_back(columns_of(line, column_count));
  return rows;
}

}  // namespace rdma_probe::slurm
