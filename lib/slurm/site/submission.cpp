#include "site/submission.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "nodeconf/running_config.hpp"
#include "site/slurm_commands.hpp"

namespace rdma_probe::site {
namespace {

// Empty if it can, or if Slurm does not say. A job that then fails to shrink is requeued.
std::string why_jobs_cannot_shrink(const SbatchOptions& given) try {
  if (given.contains("stepmgr")) return "--stepmgr";
  const nodeconf::SlurmConfig config = nodeconf::read_running_config();
  for (const auto& [key, flag] :
       {std::pair("SchedulerParameters", "disable_job_shrink"), std::pair("SlurmctldParameters", "enable_stepmgr")}) {
    if (to_lower(config.value(key).value_or("")).find(flag) != std::string::npos) return flag;
  }
  return "";
} catch (const Error&) {
  return "";
}

}  // namespace

std::optional<std::string> review_spares(std::size_t spares, const SbatchOptions& given) {
  for (const auto& [total, instead] : {std::pair("ntasks", "ntasks-per-node"), std::pair("gpus", "gpus-per-node"),
                                       std::pair("ntasks-per-gpu", "ntasks-per-node")}) {
    if (given.contains(total)) {
      throw UsageError("Slurm would spread --{}={} over the spare nodes too, and the script would get less; use --{}",
                       total, given.at(total), instead);
    }
  }
  if (given.contains("distribution") && given.at("distribution").starts_with("arbitrary"))
    throw UsageError("a job with --distribution=arbitrary cannot have spares, since it places each task itself");
  const std::string obstacle = why_jobs_cannot_shrink(given);
  if (obstacle.empty()) return std::nullopt;
  const std::string cause = fmt::format("under {} a job cannot give nodes back", obstacle);
  if (given.contains("nodelist") || !given.contains("nodes"))
    throw UsageError("{}, so a job with spares needs --nodes and no --nodelist", cause);
  std::vector<std::string> counts = split(given.at("nodes"), "-");
  for (std::string& count : counts) {
    const std::size_t nodes = parse_number<std::size_t>(count).value_or(0);
    if (nodes <= spares) throw UsageError("--rdma-spares={} leaves none of the job's nodes", spares);
    count = std::to_string(nodes - spares);
  }
  tell(fmt::format("{}, so this one is submitted with --nodes={}, and a fault will requeue it", cause,
                   join(counts, "-")));
  return join(counts, "-");
}

}  // namespace rdma_probe::site
