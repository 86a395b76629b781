#include "commands/groups.hpp"

namespace rdma_probe {

std::vector<Command> run_commands() { return {}; }

}  // namespace rdma_probe
