#pragma once

#include "base/deadline.hpp"
#include "watch/nccl_status.hpp"
#include "watch/tcp_sockets.hpp"

namespace rdma_probe::watch {

// Counts that differ are normal. They must stand still for this long.
inline constexpr Duration standstill = 3s;
// NCCL gives silent ranks the 2 s that we ask for, and up to 5 s more.
inline constexpr Duration status_answer_limit = 8s;

// The socket on this node at which the job's NCCL answers: 28028, or the port of the job's NCCL_RAS_ADDR. Never one of
// another job, or of another user but root, as whom a container may run.
std::optional<TcpListener> find_status_port(const std::string& job);
// Its status. `waits` is set only if two answers show the same ranks waiting at the same counts.
NcclStatus look_for_standstill(const TcpListener& port);

}  // namespace rdma_probe::watch
