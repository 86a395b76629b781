#pragma once

#include <functional>

#include "base/deadline.hpp"

// The patrol's waits. A signal ends them with an exception, so that its job and its fence are cleared on the way out.
namespace rdma_probe::patrol {

// For SIGINT, SIGTERM and SIGHUP.
void catch_stop_signals();
// Throws Error, once for each signal.
void stop_if_signalled();
// False if the limit passes first. It asks less and less often, because each question goes to slurmctld.
bool wait_until(const std::function<bool()>& holds, Duration limit);

}  // namespace rdma_probe::patrol
