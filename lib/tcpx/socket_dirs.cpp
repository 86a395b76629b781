#include "tcpx/socket_dirs.hpp"

#include <sys/stat.h>

#include "base/error.hpp"
#include "job/root_files.hpp"

namespace rdma_probe::tcpx {
namespace {

constexpr std::string_view socket_dir_prefix = "tcpx-";

bool links_to_owner(const DaemonRecord& record, job::JobId job) {
  std::error_code not_a_link;
  return std::filesystem::read_symlink(socket_dir_of(record.socket_root, job), not_a_link) ==
         socket_dir_of(record.socket_root, record.owner);
}

}  // namespace

Path socket_dir_of(const Path& socket_root, job::JobId job) {
  return socket_root / fmt::format("{}{}", socket_dir_prefix, job);
}

void make_socket_dir(const DaemonRecord& record) {
  const Path folder = socket_dir_of(record.socket_root, record.owner);
  job::remove_tree(folder);
  std::filesystem::create_directories(record.socket_root);
  if (mkdir(folder.c_str(), 0755) != 0) throw_errno("cannot create {}", folder.string());
}

void link_socket_dirs(const DaemonRecord& record) {
  const Path folder = socket_dir_of(record.socket_root, record.owner);
  if (!job::path_present(folder))
    throw Error("the running daemon's socket folder {} has been removed", folder.string());
  for (const DaemonUser& user : record.users) {
    if (user.job == record.owner || links_to_owner(record, user.job)) continue;
    const Path link = socket_dir_of(record.socket_root, user.job);
    job::remove_tree(link);
    if (symlink(folder.c_str(), link.c_str()) != 0) throw_errno("cannot create {}", link.string());
  }
}

void unlink_socket_dir(const DaemonRecord& record, job::JobId job) {
  if (job != record.owner && links_to_owner(record, job)) job::remove_tree(socket_dir_of(record.socket_root, job));
}

void remove_socket_dirs(const DaemonRecord& record) {
  if (record.owner == 0) return;
  for (const job::JobId job : jobs_with_socket_dir(record)) unlink_socket_dir(record, job);
  job::remove_tree(socket_dir_of(record.socket_root, record.owner));
}

std::set<job::JobId> jobs_with_socket_dir(const DaemonRecord& record) {
  std::set<job::JobId> jobs = {record.owner};
  for (const job::JobId job : job::job_ids_in(record.socket_root, socket_dir_prefix)) {
    if (links_to_owner(record, job)) jobs.insert(job);
  }
  return jobs;
}

}  // namespace rdma_probe::tcpx
