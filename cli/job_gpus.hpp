#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/run_record.hpp"

namespace rdma_probe::commands {

// Inside a job with GPUs, leaves the report's nodes only those GPUs, in CUDA's order. Where that differs from PCI order
// it holds for this node alone, which `node` then names. Throws UsageError if it names another.
void number_gpus_as_the_job_does(RunRecord& report, std::optional<std::string>& node,
                                 std::vector<std::string>& warnings);

}  // namespace rdma_probe::commands
