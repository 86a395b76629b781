#pragma once

#include <vector>

#include "base/files.hpp"

namespace rdma_probe::doctor {

// The existing paths that match a shell pattern, in Slurm's order.
std::vector<Path> matching_paths(const Path& pattern);
// Whether any user has these permissions on the file, and can reach it.
bool open_to_everyone(const Path& file, std::filesystem::perms wanted);
// The prefix that this program was installed into.
Path installation_prefix();

}  // namespace rdma_probe::doctor
