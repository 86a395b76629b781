#include "commands/groups.hpp"

namespace rdma_probe {

std::vector<Command> node_commands() { return {}; }

}  // namespace rdma_probe
