#include "tcpx/socket_dirs.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/text.hpp"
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

}  // namespace

Path socket_dir_of(const Path& socket_root, job::JobId job) {
  return socket_root / fmt::format("{}{}", socket_dir_prefix, job);
}

void make_socket_dir(const DaemonRecord& record) {
  const Path folder = socket_dir_of(record.socket_root, record.owner);
  job::make_trusted_folder(record.socket_root);
  job::remove_tree(folder);
  if (mkdir(folder.c_str(), 0700) != 0) throw_errno("cannot create {}", folder.string());
}

void give_socket_dir(const DaemonRecord& record, std::optional<uid_t> user) {
  const Path folder = socket_dir_of(record.socket_root, record.owner);
  for (const std::string& name : user ? list_folder(folder) : std::vector<std::string>()) {
    const Path socket = folder / name;
    if (chmod(socket.c_str(), 0600) != 0 || chown(socket.c_str(), user.value_or(0), static_cast<gid_t>(-1)) != 0)
      throw_errno("cannot give {} to the job's user", socket.string());
  }
  if (chmod(folder.c_str(), 0755) != 0) throw_errno("cannot open {} to the job's user", folder.string());
}

std::optional<uid_t> socket_dir_user(const DaemonRecord& record) {
  const Path folder = socket_dir_of(record.socket_root, record.owner);
  std::vector<std::string> names = list_folder(folder);
  names.resize(1);
  for (const Path& path : {folder, folder / names.front()}) {
    struct stat status {};
    if (lstat(path.c_str(), &status) == 0 && (status.st_mode & S_IRWXO) == 0) return status.st_uid;
  }
  return std::nullopt;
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
