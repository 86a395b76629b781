#pragma once

#include <string_view>

#include "nodeconf/lines.hpp"

namespace rdma_probe::nodeconf {

// Folds the slurm.conf or gres.conf lines of many nodes, with or without srun's labels, into host ranges. Nodes whose
// RealMemory is within 1% of each other's are alike, and get the least. The notes say how each smaller group of nodes
// differs from the largest. Throws UsageError with `origin` and the line.
NodeLines fold_node_lines(std::string_view text, std::string_view origin);

}  // namespace rdma_probe::nodeconf
