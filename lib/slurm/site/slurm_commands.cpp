#include "site/slurm_commands.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"

namespace rdma_probe::site {

void tell(std::string_view message) {
  std::fflush(stdout);
  std::fputs(fmt::format("rdma-probe: {}\n", printable(message)).c_str(), stderr);
}

Nodes nodes_except(Nodes nodes, const Nodes& others) {
  std::erase_if(nodes, [gone = std::set(others.begin(), others.end())](auto& node) { return gone.contains(node); });
  return nodes;
}

bool sets_job_option(const std::string& entry) {
  const auto starts_with_any = [&](std::initializer_list<std::string_view> prefixes) {
    return std::any_of(prefixes.begin(), prefixes.end(), [&](auto prefix) { return entry.starts_with(prefix); });
  };
  const bool finds_slurm = starts_with_any({"SLURM_CONF=", "SLURM_CONF_SERVER=", "SLURM_JWT=", "SLURM_SACK_"});
  return !finds_slurm && starts_with_any({"SLURM_", "_SLURM_", "SLURMD_", "SRUN_", "SBATCH_", "PYXIS_"});
}

std::vector<std::string> environment_without_job_options() {
  std::vector<std::string> environment = environment_with({});
  std::erase_if(environment, sets_job_option);
  return environment;
}

}  // namespace rdma_probe::site
