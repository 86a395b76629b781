// Gives a job's tasks the variables that the prolog left in <state_dir>/job-<id>/env.

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/config_file.hpp"
#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "job/trust.hpp"
#include "plugin.hpp"

namespace rdma_probe::plugin {
namespace {

constexpr off_t max_environment_file_bytes = 1 << 20;
constexpr const char* default_state_folder = "/run/rdma-probe";
// Lists the NCCL variables that a step was given, as NAME=DIGEST, or NAME+DIGEST for an item put in front of a list.
// The steps and jobs that it starts inherit them, and could otherwise not tell them from the user's own.
constexpr const char* given_variable = "RDMA_PROBE_NCCL_GIVEN";
constexpr std::size_t max_given_bytes = 16 << 10;

// A line of the file: SCOPE ACTION NAME=VALUE.
struct JobVariable {
  std::string scope;
  std::string action;
  std::string name;
  std::string value;
};

// From slurmstepd's own environment and the site's file, never the job's. The prolog reports a wrong file.
Path state_folder() {
  const Path file = config_path();
  if (job::why_untrusted(file, job::site_owners(environment_value("SLURM_CONF").value_or("")))) {
    return default_state_folder;
  }
  const SalvagedConfig config = read_or_salvage_config(file);
  if (config.problem) slurm_debug("rdma-probe: %s", config.problem->c_str());
  for (const ConfigEntry& entry : config.entries) {
    if (entry.section.empty() && entry.name() == "state_dir" && entry.value.starts_with('/')) return entry.value;
  }
  return default_state_folder;
}

// Empty unless only root can have written it.
std::string read_trusted(const Path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  struct stat status {};
  std::string text;
  if (!file || fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_uid != 0 ||
      (status.st_mode & (S_IWGRP | S_IWOTH)) != 0 || status.st_size > max_environment_file_bytes) {
    return text;
  }
  while (read_some(file.get(), text) == ReadStatus::data) {
  }
  return text;
}

std::string without_digits(std::string text) {
  std::erase_if(text, [](char c) { return c >= '0' && c <= '9'; });
  return text;
}

std::optional<std::string> new_value(std::string_view action, const std::string& value,
                                     const std::optional<std::string>& old) {
  if (action != "default" && action != "per-job" && action != "prepend" && action != "refuse") return std::nullopt;
  if (!old) return value;
  // A job submitted from inside another inherits that one's paths.
  if (action == "per-job" && without_digits(*old) == without_digits(value)) return value;
  if (action != "prepend" || (":" + *old + ":").find(":" + value + ":") != std::string::npos) return std::nullopt;
  return old->empty() ? value : value + ":" + *old;
}

std::vector<JobVariable> job_variables(spank_t spank) {
  const std::string text = read_trusted(job_state_folder(spank) / "env");
  std::vector<JobVariable> variables;
  if (!text.starts_with("# rdma-probe-env/1\n")) return variables;
  for (const std::string& line : split(text, "\n")) {
    const std::size_t equals = line.find('=');
    const std::vector<std::string> words = split(line.substr(0, equals), " ");
    if (equals == std::string::npos || words.size() != 3) continue;
    variables.push_back({words[0], words[1], words[2], line.substr(equals + 1)});
  }
  return variables;
}

std::string digest_of(std::string_view value) {
  return fmt::format("{:x}", static_cast<std::uint32_t>(std::hash<std::string_view>()(value)));
}

std::string without_item(const std::string& list, std::string_view digest) {
  for (std::size_t start = 0; start < list.size();) {
    const std::size_t end = std::min(list.find(':', start), list.size());
    if (digest_of(list.substr(start, end - start)) == digest) {
      return end < list.size() ? list.substr(0, start) + list.substr(end + 1) : list.substr(0, start - (start > 0));
    }
    start = end + 1;
  }
  return list;
}

// What an earlier step was given is for its node and its job. A value that the user has changed since is theirs.
void take_back_inherited(spank_t spank) {
  const auto given = task_variable(spank, given_variable);
  if (!given) return;
  spank_unsetenv(spank, given_variable);
  for (const std::string& entry : split(given->substr(0, max_given_bytes), ",")) {
    const std::size_t mark = entry.find_first_of("=+");
    const std::string name = entry.substr(0, mark);
    const auto value = mark == std::string::npos ? std::nullopt : task_variable(spank, name);
    if (!value) continue;
    const std::string digest = entry.substr(mark + 1);
    if (digest_of(*value) == digest) {
      spank_unsetenv(spank, name.c_str());
    } else if (entry[mark] == '+') {
      spank_setenv(spank, name.c_str(), without_item(*value, digest).c_str(), 1);
    }
  }
}

// The prolog writes NCCL's variables only for a job on several nodes, so the size of the step does not matter.
bool is_for_this_step(spank_t spank, const JobVariable& variable) {
  return variable.scope == "all" || (variable.scope == "nccl" && task_variable(spank, "RDMA_PROBE_NCCL_ENV") != "0");
}

}  // namespace

Path job_state_folder(spank_t spank) { return state_folder() / fmt::format("job-{}", shape_of_step(spank).job); }

void apply_job_environment(spank_t spank) {
  take_back_inherited(spank);
  std::vector<std::string> given;
  for (const JobVariable& variable : job_variables(spank)) {
    if (!is_for_this_step(spank, variable)) continue;
    if (variable.name == "RDMA_PROBE_NO_TCPX") note_missing_tcpx(variable.value, variable.action == "refuse");
    const auto value = new_value(variable.action, variable.value, task_variable(spank, variable.name));
    if (!value) continue;
    spank_setenv(spank, variable.name.c_str(), value->c_str(), 1);
    if (variable.scope == "all") continue;
    given.push_back(variable.name + (variable.action == "prepend" ? "+" : "=") + digest_of(variable.value));
  }
  if (!given.empty()) spank_setenv(spank, given_variable, join(given, ",").c_str(), 1);
}

}  // namespace rdma_probe::plugin
