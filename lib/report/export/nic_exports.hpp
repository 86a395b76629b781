#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/run_record.hpp"

// Tells engines which NICs to use. Without `node`, the text suits every node of the report. Doubts are added to
// `warnings`. They throw UsageError for a node that is not in the report, and Error where no NIC is healthy.
namespace rdma_probe::report {

// The priority matrix for MC_CUSTOM_TOPO_JSON.
std::string export_mooncake_nics(const RunRecord& report, const std::optional<std::string>& node,
                                 std::vector<std::string>& warnings);
// The file for TENT's rail_topo_path. The local end is `node`, or by default the client.
std::string export_tent_rails(const RunRecord& report, const std::optional<std::string>& node,
                              std::vector<std::string>& warnings);
// Shell lines for NCCL and UCX.
std::string export_nccl(const RunRecord& report, const std::optional<std::string>& node,
                        std::vector<std::string>& warnings);

}  // namespace rdma_probe::report
