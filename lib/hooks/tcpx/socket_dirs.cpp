#include "tcpx/socket_dirs.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>

#include "base/error.hpp"
#include "base/text.hpp"
#include "job/log.hpp"
#include "job/root_files.hpp"

namespace rdma_probe::tcpx {
namespace {

constexpr std::string_view socket_dir_prefix = "tcpx-";

bool links_to_owner(const DaemonRecord& record, job::JobId job) {
  std::error_code not_a_link;
  return std::filesystem::read_symlink(socket_dir_of(record.socket_root, job), not_a_link) ==
         socket_dir_of(record.socket_root, record.owner);
}

std::set<job::JobId> paths_in_use(const DaemonRecord& record) {
  std::set<job::JobId> jobs = {record.owner};
  for (const DaemonUser& user : record.users) jobs.insert({user.job, user.leader.value_or(user.job)});
  return jobs;
}

// The job's user can put anything in it, and what cannot be removed must not fail the next job's prolog.
void discard_socket_dir(const Path& folder) {
  try {
    job::remove_tree(folder);
  } catch (const Error&) {
    const Path aside = fmt::format("{}.left-{}", folder.string(), random_hex(4));
    const bool moved = std::rename(folder.c_str(), aside.c_str()) == 0;
    job::log_warning("{} holds something that cannot be removed, and is left", (moved ? aside : folder).string());
  }
}

}  // namespace

Path socket_dir_of(const Path& socket_root, job::JobId job) {
  return socket_root / fmt::format("{}{}", socket_dir_prefix, job);
}

void make_socket_dir(const DaemonRecord& record) {
  const Path folder = socket_dir_of(record.socket_root, record.owner);
  job::make_trusted_folder(record.socket_root);
  discard_socket_dir(folder);
  if (mkdir(folder.c_str(), 0700) != 0) throw_errno("cannot create {}", folder.string());
}

void give_socket_dir(const DaemonRecord& record, std::optional<uid_t> user) {
  const Path folder = socket_dir_of(record.socket_root, record.owner);
  const int result = user ? lchown(folder.c_str(), *user, static_cast<gid_t>(-1)) : chmod(folder.c_str(), 0755);
  if (result != 0) throw_errno("cannot give {} to the job's user", folder.string());
}

std::optional<uid_t> socket_dir_user(const DaemonRecord& record) {
  struct stat status {};
  if (lstat(socket_dir_of(record.socket_root, record.owner).c_str(), &status) != 0) return std::nullopt;
  return status.st_uid == geteuid() && (status.st_mode & S_IXOTH) != 0 ? std::nullopt : std::optional(status.st_uid);
}

void link_socket_dirs(const DaemonRecord& record) {
  const Path folder = socket_dir_of(record.socket_root, record.owner);
  if (!job::path_present(folder))
    throw Error("the running daemon's socket folder {} has been removed", folder.string());
  for (const job::JobId job : paths_in_use(record)) {
    if (job == record.owner || links_to_owner(record, job)) continue;
    const Path link = socket_dir_of(record.socket_root, job);
    job::remove_tree(link);
    if (symlink(folder.c_str(), link.c_str()) != 0) throw_errno("cannot create {}", link.string());
  }
}

void unlink_unused_socket_dirs(const DaemonRecord& record) {
  const std::set<job::JobId> used = paths_in_use(record);
  for (const job::JobId job : jobs_with_socket_dir(record)) {
    if (!used.contains(job)) job::remove_tree(socket_dir_of(record.socket_root, job));
  }
}

void remove_socket_dirs(const DaemonRecord& record) {
  if (record.owner == 0) return;
  unlink_unused_socket_dirs({.socket_root = record.socket_root, .owner = record.owner});
  discard_socket_dir(socket_dir_of(record.socket_root, record.owner));
}

std::set<job::JobId> jobs_with_socket_dir(const DaemonRecord& record) {
  std::set<job::JobId> jobs = {record.owner};
  for (const job::JobId job : job::job_ids_in(record.socket_root, socket_dir_prefix)) {
    if (links_to_owner(record, job)) jobs.insert(job);
  }
  return jobs;
}

}  // namespace rdma_probe::tcpx
