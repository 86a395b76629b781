#pragma once

#include "run/launcher.hpp"

namespace rdma_probe {

// Checks the output paths and takes the port range from slurm.conf where none was given. Throws UsageError.
void prepare_run(RunSettings& settings);
// One whole run: gathers the agents, has the fabric assessed, reports, and tells the agents the verdict.
ExitStatus coordinate(const RunSettings& settings, Launcher& launcher);

}  // namespace rdma_probe
