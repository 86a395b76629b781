#include "commands/groups.hpp"

int main(int argc, char** argv) {
  using namespace rdma_probe;
  return run_program("rdma-probe", argc, argv, [](const Arguments& arguments) {
    std::vector<Command> commands;
    for (auto* group : {run_commands, node_commands, report_commands, doctor_commands}) {
      for (const Command& command : group()) commands.push_back(command);
    }
    return dispatch("rdma-probe", "Measures an RDMA fabric and names the NIC at fault.", commands, arguments);
  });
}
