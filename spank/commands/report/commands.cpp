#include "commands/groups.hpp"

namespace rdma_probe {

std::vector<Command> report_commands() { return {}; }

}  // namespace rdma_probe
