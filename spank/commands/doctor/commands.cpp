#include "commands/groups.hpp"

namespace rdma_probe {

std::vector<Command> doctor_commands() { return {}; }

}  // namespace rdma_probe
