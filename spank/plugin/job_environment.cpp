// Gives a job's tasks the variables that the prolog left in <state_dir>/job-<id>/env.

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/config_file.hpp"
#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "plugin.hpp"

namespace rdma_probe::plugin {
namespace {

constexpr off_t max_environment_file_bytes = 1 << 20;

// From slurmstepd's own environment and the site's file, never the job's. The prolog reports a wrong file.
Path state_folder() {
  const SalvagedConfig config = read_or_salvage_config(config_path());
  if (config.problem) slurm_debug("rdma-probe: %s", config.problem->c_str());
  for (const ConfigEntry& entry : config.entries) {
    if (entry.section.empty() && entry.name() == "state_dir" && entry.value.starts_with('/')) return entry.value;
  }
  return "/run/rdma-probe";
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
  if (action != "default" && action != "per-job" && action != "prepend") return std::nullopt;
  if (!old) return value;
  // A job submitted from inside another inherits that one's paths.
  if (action == "per-job" && without_digits(*old) == without_digits(value)) return value;
  if (action != "prepend" || (":" + *old + ":").find(":" + value + ":") != std::string::npos) return std::nullopt;
  return old->empty() ? value : value + ":" + *old;
}

}  // namespace

void apply_job_environment(spank_t spank) {
  std::uint32_t job = 0;
  std::uint32_t nodes = 0;
  spank_get_item(spank, S_JOB_ID, &job);
  spank_get_item(spank, S_JOB_NNODES, &nodes);
  const std::string text = read_trusted(state_folder() / fmt::format("job-{}/env", job));
  if (!text.starts_with("# rdma-probe-env/1\n")) return;
  const bool spans_nodes = nodes > 1 || task_variable(spank, "SLURM_HET_SIZE");
  const bool wants_nccl = spans_nodes && is_srun_step(spank) && task_variable(spank, "RDMA_PROBE_NCCL_ENV") != "0";
  // Each line is SCOPE ACTION NAME=VALUE.
  for (const std::string& line : split(text, "\n")) {
    const std::size_t equals = line.find('=');
    const std::vector<std::string> words = split(line.substr(0, equals), " ");
    if (equals == std::string::npos || words.size() != 3) continue;
    if (words[0] != "all" && !(words[0] == "nccl" && wants_nccl)) continue;
    if (const auto value = new_value(words[1], line.substr(equals + 1), task_variable(spank, words[2]))) {
      spank_setenv(spank, words[2].c_str(), value->c_str(), 1);
    }
  }
}

}  // namespace rdma_probe::plugin
