#include "site/job_output.hpp"

#include <fstream>

#include "base/error.hpp"
#include "base/text.hpp"
#include "nodeconf/running_config.hpp"
#include "protocol/batch.hpp"

namespace rdma_probe::site {
namespace {

bool output_is_appended() {
  if (const auto mode = environment_value("SLURM_OPEN_MODE")) return mode->starts_with('a');
  const std::string setting = to_lower(nodeconf::read_running_config().value("JobFileAppend").value_or(""));
  return setting == "1" || setting == "yes";
}

}  // namespace

Path with_patterns_filled(const std::string& name, const SlurmJob& job) {
  const std::string number = job.text("JobId");
  const bool in_array = !job.text("ArrayTaskId").empty();
  const std::map<char, std::string> values{{'%', "%"},
                                           {'A', in_array ? job.text("ArrayJobId") : number},
                                           {'a', in_array ? job.text("ArrayTaskId") : "4294967294"},
                                           {'J', number},
                                           {'j', number},
                                           {'N', job.text("BatchHost")},
                                           {'n', "0"},
                                           {'s', "batch"},
                                           {'t', "0"}};
  std::string filled;
  for (std::size_t at = 0; at < name.size(); ++at) {
    const std::size_t letter_at = name[at] == '%' ? name.find_first_not_of("0123456789", at + 1) : std::string::npos;
    const auto value = letter_at == std::string::npos ? values.end() : values.find(name[letter_at]);
    if (value == values.end()) {
      filled += name[at];
      continue;
    }
    const int width = parse_number<std::uint8_t>(name.substr(at + 1, letter_at - at - 1)).value_or(1);
    filled += fmt::format("{:0>{}}", value->second, std::max(width, 1));
    at = letter_at;
  }
  return filled;
}

OutputSetAside::OutputSetAside(const SlurmJob& job) {
  if (output_is_appended()) return;
  for (const std::string& name : {job.text("StdOut"), job.text("StdErr")}) {
    if (name.empty()) continue;
    std::error_code error;
    const Path file = canonical(with_patterns_filled(name, job), error);
    if (error) tell(fmt::format("warning: the output in {} cannot be kept: {}", name, error.message()));
    if (moved_.contains(file) || !is_regular_file(file, error)) continue;
    const Path aside = protocol::earlier_output_path(file, job.text("JobId"), job.count("Restarts"));
    rename(file, aside, error);
    if (error) {
      put_back();
      throw Error("Slurm would empty {}, which cannot be renamed ({}); submit with --open-mode=append", file.string(),
                  error.message());
    }
    moved_[file] = aside;
    std::ofstream(file) << "rdma-probe: until this job starts again, its output is in " << aside.string() << '\n';
    permissions(file, status(aside, error).permissions(), error);
  }
}

void OutputSetAside::put_back() const {
  std::error_code ignored;
  for (const auto& [file, aside] : moved_) rename(aside, file, ignored);
}

}  // namespace rdma_probe::site
