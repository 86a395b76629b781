#pragma once

#include <sys/types.h>

#include <optional>
#include <set>
#include <string>

#include "base/files.hpp"

// Whoever can change a file that steers a root program, or a folder above it, can steer that program.

namespace rdma_probe::job {

using Owners = std::set<uid_t>;

// Root, and the owner of slurm.conf, who can name any prolog there and so has root's powers already.
Owners site_owners(const Path& slurm_conf);
// Those for $SLURM_CONF, and the user that this process runs as.
Owners trusted_owners();

// How someone else could change what the path leads to, with the fix. Every folder and link on the way counts.
// Absent if nobody could. A path that is not there is judged by the part of it that is.
std::optional<std::string> why_untrusted(const Path& path, const Owners& owners = trusted_owners());

}  // namespace rdma_probe::job
