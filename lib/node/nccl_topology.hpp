#pragma once

#include "node/nccl_settings.hpp"

namespace rdma_probe::node {

// A virtual machine often shows a flat PCI tree, and its maker gives NCCL the real one in a file. This moves the GPUs
// and NICs that the file lists under its switches. It does nothing unless the file lists one of the GPUs, because the
// others could then not be compared with it.
void place_as_in_nccl_topology(std::string_view xml, NodeModel& model);
// The same, with NCCL_TOPO_FILE or else nvidia-topologyd's file. Gives why the former cannot be read, if so.
std::optional<std::string> follow_nccl_topology(const NcclSettings& nccl, NodeModel& model);

}  // namespace rdma_probe::node
