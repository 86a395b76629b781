#include "job/root_files.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <thread>

#include "base/error.hpp"
#include "job/trust.hpp"

namespace rdma_probe::job {
namespace {

// `path` serves for listing and messages. What is removed is always reached through `parent`.
void remove_entry(int parent, const Path& path, dev_t device) {
  const Path name = path.filename();
  if (unlinkat(parent, name.c_str(), 0) == 0 || errno == ENOENT) return;
  if (errno != EISDIR) throw_errno("cannot remove {}", path.string());
  const Descriptor folder(openat(parent, name.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  struct stat status {};
  if (!folder && errno == ENOENT) return;
  if (!folder || fstat(folder.get(), &status) != 0) throw_errno("cannot remove {}", path.string());
  if (status.st_dev != device) throw Error("cannot remove {}: a file system is mounted there", path.string());
  for (const std::string& child : list_folder(path)) remove_entry(folder.get(), path / child, device);
  if (unlinkat(parent, name.c_str(), AT_REMOVEDIR) != 0 && errno != ENOENT) {
    throw_errno("cannot remove {}", path.string());
  }
}

}  // namespace

void make_trusted_folder(const Path& folder) {
  std::error_code failure;
  std::filesystem::create_directories(folder, failure);
  if (failure) throw Error("cannot create {}: {}", folder.string(), failure.message());
  if (const auto reason = why_untrusted(folder)) throw Error("{}", *reason);
}

void publish_file(const Path& path, std::string_view content) {
  write_file_atomically(path, content, {.mode = 0644, .durable = false});
}

void remove_tree(const Path& path) {
  const Descriptor parent(open(path.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  struct stat status {};
  if (!parent && (errno == ENOENT || errno == ENOTDIR)) return;
  if (!parent || fstat(parent.get(), &status) != 0) throw_errno("cannot remove {}", path.string());
  remove_entry(parent.get(), path, status.st_dev);
}

bool path_present(const Path& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0;
}

std::optional<Descriptor> lock_file(const Path& path, Deadline deadline) {
  // Closed to other users, who could otherwise hold the lock.
  Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!file) throw_errno("cannot open {}", path.string());
  for (Duration pause = 200us; flock(file.get(), LOCK_EX | LOCK_NB) != 0; pause = std::min<Duration>(pause * 2, 20ms)) {
    if (errno != EWOULDBLOCK && errno != EINTR) throw_errno("cannot lock {}", path.string());
    if (deadline.expired()) return std::nullopt;
    std::this_thread::sleep_for(pause);
  }
  return file;
}

}  // namespace rdma_probe::job
