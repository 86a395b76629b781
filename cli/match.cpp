#include "cli/commands.hpp"
#include "report/export/mooncake_topology.hpp"

namespace rdma_probe::commands {

ExitStatus match_command(const cli::Arguments& arguments) {
  std::string file;
  cli::CommandLine line("rdma-probe match",
                        "Prints Mooncake's cluster-topology.json with its NICs matched for least latency.");
  line.required("FILE", file, "The topology file, which is not changed");
  line.parse(arguments);
  fmt::print("{}", report::rematch_topology(file));
  return ExitStatus::healthy;
}

}  // namespace rdma_probe::commands
