#include "site/slurm_commands.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "protocol/batch.hpp"

namespace rdma_probe::site {

void tell(std::string_view message) {
  std::fflush(stdout);
  std::fputs(fmt::format("rdma-probe: {}\n", printable(message)).c_str(), stderr);
}

Nodes nodes_except(Nodes nodes, const Nodes& others) {
  std::erase_if(nodes, [gone = std::set(others.begin(), others.end())](auto& node) { return gone.contains(node); });
  return nodes;
}

std::vector<std::string> environment_without_job_options() {
  std::vector<std::string> environment = environment_with({});
  std::erase_if(environment, protocol::sets_job_option);
  return environment;
}

}  // namespace rdma_probe::site
