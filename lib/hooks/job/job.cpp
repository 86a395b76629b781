#include "job/job.hpp"

#include "base/error.hpp"
#include "base/hostlist.hpp"
#include "base/text.hpp"
#include "job/log.hpp"

namespace rdma_probe::job {
namespace {

std::optional<int> count_variable(const char* name) {
  const auto text = environment_value(name);
  if (!text) return std::nullopt;
  const auto count = parse_number<int>(*text);
  if (count && *count >= 0) return count;
  log_warning("{}='{}' is not a count, and is passed over", name, *text);
  return std::nullopt;
}

// SLURM_NODELIST comes last because it can be the list of one step only.
std::optional<int> job_node_count() {
  if (const auto count = count_variable("SLURM_JOB_NUM_NODES")) return count;
  for (const char* name : {"SLURM_JOB_NODELIST", "SLURM_NODELIST"}) {
    try {
      if (const auto list = environment_value(name)) return static_cast<int>(expand_hostlist(*list).size());
    } catch (const UsageError& error) {
      log_warning("{} is passed over: {}", name, error.what());
    }
  }
  return std::nullopt;
}

std::string valid_node_name() {
  std::string name = environment_value("SLURMD_NODENAME").value_or("");
  if (name.empty() || is_node_name(name)) return name;
  log_warning("SLURMD_NODENAME='{}' is not a node name, and is passed over", name);
  return "";
}

std::vector<int> job_gpus() {
  const std::string list = environment_value("SLURM_JOB_GPUS").value_or("");
  std::vector<int> gpus;
  for (const std::string& word : split(list, ",")) {
    const auto index = parse_number<std::uint16_t>(word);
    if (!index) {
      log_warning("SLURM_JOB_GPUS='{}' is not a list of indexes, and is passed over", list);
      return {};
    }
    gpus.push_back(*index);
  }
  return gpus;
}

}  // namespace

bool is_node_name(std::string_view name) {
  constexpr std::size_t longest_name = 200;
  return !name.empty() && name.size() <= longest_name && !name.starts_with('.') &&
         to_lower(name).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") == std::string::npos;
}

std::optional<JobId> parse_job_id(std::string_view text) {
  return text.starts_with('0') ? std::nullopt : parse_number<JobId>(text);
}

std::vector<JobId> job_ids_in(const Path& folder, std::string_view prefix) {
  std::vector<JobId> jobs;
  for (const std::string& name : list_folder(folder)) {
    const auto id = name.starts_with(prefix) ? parse_job_id(name.substr(prefix.size())) : std::nullopt;
    if (id) jobs.push_back(*id);
  }
  return jobs;
}

Job job_from_environment() {
  const auto text = environment_value("SLURM_JOB_ID");
  if (!text) throw UsageError("SLURM_JOB_ID is not set; slurmd sets it, and by hand try SLURM_JOB_ID=1 with --dry-run");
  const auto id = parse_job_id(*text);
  if (!id) throw UsageError("SLURM_JOB_ID='{}' is not a job id", *text);
  return {.id = *id,
          .restart_count = count_variable("SLURM_JOB_RESTART_COUNT").value_or(0),
          .node_name = valid_node_name(),
          .node_count = job_node_count(),
          .leader = parse_job_id(environment_value("SLURM_HET_JOB_ID").value_or("")),
          .uid = parse_number<uid_t>(environment_value("SLURM_JOB_UID").value_or("")),
          .gpus = job_gpus()};
}

}  // namespace rdma_probe::job
