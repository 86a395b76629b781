#include "commands/groups.hpp"

int main(int argc, char** argv) {
  using namespace rdma_probe;
  using namespace rdma_probe::commands;
  return cli::run_program("rdma-probe", argc, argv, [](const cli::Arguments& arguments) {
    std::vector<cli::Command> commands;
    for (auto* group : {run_commands, node_commands, fabric_commands, report_commands, site_commands, watch_commands,
                        doctor_commands}) {
      for (const cli::Command& command : group()) commands.push_back(command);
    }
    return cli::dispatch("rdma-probe", "Measures an RDMA fabric and names the NIC at fault.", commands, arguments);
  });
}
