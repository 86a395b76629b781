#include "commands/groups.hpp"
#include "commands/node/machine.hpp"

namespace rdma_probe::commands {

std::vector<cli::Command> node_commands() {
  return {{"devices", "List this node's RDMA ports", devices_command},
          {"counters", "Show port counters, or their rates", counters_command},
          {"affinity", "Show the NICs nearest to each GPU", affinity_command},
          {"check", "Check this node's ports without sending traffic", check_command}};
}

}  // namespace rdma_probe::commands
