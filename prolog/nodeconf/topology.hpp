#pragma once

#include "options.hpp"

namespace rdma_probe::nodeconf {

// topology.conf or topology.yaml, as the request says. Throws UsageError for a map that is bad or names no host.
NodeLines topology_lines(const NodeconfRequest& request, const Path& fabric_map);

}  // namespace rdma_probe::nodeconf
