#pragma once

#include <string>
#include <vector>

#include "job/trust.hpp"
#include "tcpx/settings.hpp"

namespace rdma_probe::tcpx {

// The settings in a file that only `owners` can change. Any other file is passed over: the defaults hold, no daemon
// starts, and `problems` says why.
HookSettings load_trusted_hook_settings(const Path& config_file, const job::Owners& owners = job::trusted_owners());

// A line for each path that root would use for this profile's daemon, and that someone else could change.
std::vector<std::string> untrusted_daemon_paths(const TcpxSettings& settings, const Profile& profile,
                                                const job::Owners& owners = job::trusted_owners());

}  // namespace rdma_probe::tcpx
