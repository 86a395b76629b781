#include "site/slurm_commands.hpp"

#include "base/error.hpp"
#include "base/hostlist.hpp"
#include "base/process.hpp"
#include "base/text.hpp"

namespace rdma_probe::site {

std::string ask_slurm(std::vector<std::string> argv, std::string_view input) {
  ProcessSpec spec{.argv = std::move(argv), .environment = environment_with({})};
  // A user's own filters and formats would change the answer.
  std::erase_if(*spec.environment, [](const std::string& entry) {
    return entry.starts_with("SQUEUE_") || entry.starts_with("SINFO_") || entry.starts_with("SCONTROL_") ||
           entry.starts_with("SLURM_CLUSTERS=");
  });
  ProcessOutput output = run_process(spec, input, Deadline(60s));
  if (output.status != 0)
    throw Error("Slurm answered '{}'", join(split(output.err.empty() ? output.out : output.err, "\n"), "; "));
  return std::move(output.out);
}

std::vector<std::string> columns_of(std::string_view line, std::size_t count) {
  std::vector<std::string> columns;
  while (columns.size() + 1 < count) {
    const std::size_t bar = line.find('|');
    if (bar == std::string_view::npos) throw Error("Slurm gave a line with too few columns: '{}'", line);
    columns.emplace_back(trim(line.substr(0, bar)));
    line.remove_prefix(bar + 1);
  }
  columns.emplace_back(trim(line));
  return columns;
}

void tell(std::string_view message) {
  std::fflush(stdout);
  std::fputs(fmt::format("rdma-probe: {}\n", printable(message)).c_str(), stderr);
}

SlurmJob own_job() {
  const std::string number = environment_value("SLURM_JOB_ID").value_or("");
  if (!parse_number<std::uint32_t>(number)) throw Error("it is not inside a batch job");
  const auto look_up = [&](const char* format, std::size_t column_count) {
    for (const std::string& line :
         split(ask_slurm({"squeue", "--noheader", "--array", "--jobs=" + number, format}), "\n")) {
      if (line.starts_with(number + "|")) return columns_of(line, column_count);
    }
    throw Error("Slurm does not list job {}", number);
  };
  // Neither of squeue's two notations has all the fields.
  const std::vector<std::string> flags = look_up("--Format=JobID:|,BatchFlag:|,Requeue:|,RestartCnt:|", 5);
  const std::vector<std::string> job = look_up("--format=%A|%i|%P|%N|%x|%n", 6);
  const auto nodes = [](const std::string& list) { return list == "(null)" ? Nodes() : expand_hostlist(list); };
  return {job[1], flags[1] != "0", flags[2] != "0", parse_number<std::uint32_t>(flags[3]).value_or(0),
          job[2], nodes(job[3]),   nodes(job[4]),   nodes(job[5])};
}

}  // namespace rdma_probe::site
