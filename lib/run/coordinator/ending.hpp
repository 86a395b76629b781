#pragma once

#include <memory>

#include "coordinator/launcher.hpp"
#include "model/run_record.hpp"

namespace rdma_probe::coordinator {

// Decides whether the command starts, tells the nodes, and gives the user the report and the last lines.
// `status` is the verdict's, or that of the error which left the run without a report.
ExitStatus end_run(const options::RunSettings& settings, Launcher& launcher, Fleet& fleet,
                   std::shared_ptr<const RunRecord> report, ExitStatus status);

}  // namespace rdma_probe::coordinator
