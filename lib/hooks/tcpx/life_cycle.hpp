#pragma once

#include "base/error.hpp"
#include "job/job.hpp"
#include "tcpx/settings.hpp"

// One daemon to a node, from its first job's prolog to its last job's epilog. Acquiring and releasing may be
// repeated, run concurrently, or killed at any point.

namespace rdma_probe::tcpx {

// The daemon could not get its buffers, which it needs on every GPU of the node.
class OutOfGpuMemory : public Error {
 public:
  using Error::Error;
};

// The job cannot have a daemon, and the node is not at fault.
class DaemonWithheld : public Error {
 public:
  using Error::Error;
};

// Shares the node's daemon with the job, or starts one. Throws Error, having undone what it could.
void acquire_daemon(const HookSettings& settings, const Profile& profile, const job::Job& job);
// Takes the job, and any that Slurm says are gone, off the daemon, and stops it if none is left. Works from the
// record, and asks no metadata server. False only if this job's daemon may still be running; the cause is logged.
bool release_daemon(const HookSettings& settings, const job::Job& job);

// Whether there is a record of one, or a trace of one whose record is lost.
bool may_have_daemon(const HookSettings& settings, job::JobId job);
// Neither acquiring nor releasing takes longer than this.
Duration life_cycle_limit(const TcpxSettings& settings);

}  // namespace rdma_probe::tcpx
