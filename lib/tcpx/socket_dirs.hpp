#pragma once

#include <set>

#include "tcpx/daemon_record.hpp"

// The daemon's sockets are in its owner's folder, which stays until the daemon stops. Every other job's path is a
// symbolic link to that folder.

namespace rdma_probe::tcpx {

// <socket_root>/tcpx-<job>
Path socket_dir_of(const Path& socket_root, job::JobId job);

// An empty folder: an earlier daemon's sockets would look like this one's.
void make_socket_dir(const DaemonRecord& record);
// Gives every user its path.
void link_socket_dirs(const DaemonRecord& record);
// Does nothing for the owner.
void unlink_socket_dir(const DaemonRecord& record, job::JobId job);
// The folder, and every link to it.
void remove_socket_dirs(const DaemonRecord& record);
// The owner, and the jobs whose links lead to its folder.
std::set<job::JobId> jobs_with_socket_dir(const DaemonRecord& record);

}  // namespace rdma_probe::tcpx
