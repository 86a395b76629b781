#include "commands/groups.hpp"
#include "report/wording.hpp"

int main(int argc, char** argv) {
  using namespace rdma_probe;
  using namespace rdma_probe::commands;
  return cli::run_program("rdma-probe", argc, argv, [](const cli::Arguments& arguments) {
    std::vector<cli::Command> commands;
    for (auto* group : {run_commands, node_commands, fabric_commands, report_commands, site_commands, watch_commands,
                        doctor_commands}) {
      for (const cli::Command& command : group()) commands.push_back(command);
    }
    const std::string description =
        std::string("Measures an RDMA fabric and names the NIC at fault.\n") + report::findings_page_hint;
    return cli::dispatch("rdma-probe", description, commands, arguments);
  });
}
