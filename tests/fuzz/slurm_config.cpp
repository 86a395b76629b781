#include "nodeconf/slurm_config.hpp"

#include "target.hpp"

void fuzz(std::string_view input) {
  const auto config = rdma_probe::nodeconf::parse_slurm_config(input, "slurm.conf");
  config.value("SrunPortRange");
  for (const auto& line : config.lines) line.text();
}
