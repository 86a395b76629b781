#pragma once

#include <sys/types.h>

#include <optional>
#include <set>

#include "tcpx/daemon_record.hpp"

// The daemon's sockets are in the folder of the job that started it, which stays until the daemon stops. Every other
// job's path is a symbolic link to that folder. The sockets hand out the GPU buffers that receive a job's data, and
// the daemon opens them to everyone, so the folder is closed until they have been given to the job's user. The folder
// itself stays root's, or that user could fill /run through it.

namespace rdma_probe::tcpx {

// <socket_root>/tcpx-<job>
Path socket_dir_of(const Path& socket_root, job::JobId job);

// An empty folder, closed to all but root: an earlier daemon's sockets would look like this one's.
void make_socket_dir(const DaemonRecord& record);
// Once the daemon has made its sockets. Without a user, they stay open to everyone.
void give_socket_dir(const DaemonRecord& record, std::optional<uid_t> user);
// Who alone can reach the sockets. Absent if the folder is missing, or everyone can.
std::optional<uid_t> socket_dir_user(const DaemonRecord& record);
// Gives each of the record's jobs its paths.
void link_socket_dirs(const DaemonRecord& record);
// Removes the links that none of them needs.
void unlink_unused_socket_dirs(const DaemonRecord& record);
// The folder, and every link to it.
void remove_socket_dirs(const DaemonRecord& record);
// The owner, and the jobs whose links lead to its folder.
std::set<job::JobId> jobs_with_socket_dir(const DaemonRecord& record);

}  // namespace rdma_probe::tcpx
