#pragma once

#include "model/outcome.hpp"

namespace rdma_probe::coordinator {

// One outcome from what the two ends reported. With `both_ways` each end has a figure, and they add up.
Outcome merge_ends(Outcome client, Outcome server, bool both_ways);

}  // namespace rdma_probe::coordinator
