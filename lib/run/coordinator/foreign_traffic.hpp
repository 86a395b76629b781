#pragma once

#include "model/measurement.hpp"
#include "model/nic.hpp"
#include "model/outcome.hpp"

namespace rdma_probe::coordinator {

// Sets each end's `foreign_gbps` where its port carried notably more than the measurement can account for.
void note_foreign_traffic(const Measurement& measurement, const Nic& server, const Nic& client, Outcome& outcome);

}  // namespace rdma_probe::coordinator
