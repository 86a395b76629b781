#pragma once

#include "coordinator/launcher.hpp"

namespace rdma_probe::coordinator {

// Checks the output paths and takes the port range from slurm.conf where none was given. Throws UsageError.
// Only a run `through_slurm` may ask the controller.
void prepare_run(options::RunSettings& settings, bool through_slurm);
// One whole run: gathers the agents, has the fabric assessed, reports, and tells the agents the verdict.
ExitStatus coordinate(const options::RunSettings& settings, Launcher& launcher);
// The ports at which the nodes can reach srun, and so us, if the site limits them.
std::optional<PortRange> srun_port_range(bool through_slurm);

}  // namespace rdma_probe::coordinator
