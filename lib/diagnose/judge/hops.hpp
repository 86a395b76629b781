#pragma once

#include <string>
#include <vector>

#include "model/flow.hpp"

namespace rdma_probe::judge {

// The fewest routers that account for the bad flows, among those that no good flow passed.
std::vector<std::string> shared_hops(const std::vector<const FlowResult*>& bad,
                                     const std::vector<const FlowResult*>& good);
// The routers after which the traces of dead flows fall silent, from either side.
std::vector<std::string> last_hops(const std::vector<const FlowResult*>& dead,
                                   const std::vector<const FlowResult*>& good);

}  // namespace rdma_probe::judge
