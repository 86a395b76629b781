#pragma once

// `rdma-probe check-batch-job` runs before a batch script, and gives the plugin lines on `plugin_socket`:
//   (empty)           it is still at work
//   set NAME=VALUE    for the script's environment
//   stop STATUS       what the job ends with, or 0 to start the script. The last of these holds.
// Header-only: the plugin includes it.

namespace rdma_probe::protocol {

inline constexpr const char* good_nodes_variable = "RDMA_PROBE_GOOD_NODES";
inline constexpr const char* bad_nodes_variable = "RDMA_PROBE_BAD_NODES";
// Nodes that the job could not give back, and that its steps must keep off.
inline constexpr const char* unused_nodes_variable = "RDMA_PROBE_UNUSED_NODES";

}  // namespace rdma_probe::protocol
