#include "report/export/file_lock.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <thread>

#include "base/error.hpp"

namespace rdma_probe::report {

FileLock::FileLock(const Path& file, Deadline deadline) : path_(file.string() + ".lock") {
  while (!try_lock()) {
    if (deadline.expired()) throw Error("another program still holds {}; try again when it has ended", path_.string());
    std::this_thread::sleep_for(10ms);
  }
}

FileLock::~FileLock() { unlink(path_.c_str()); }

bool FileLock::try_lock() {
  lock_.reset(open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666));
  // Another user's lock file can still be locked, except over NFS.
  if (!lock_ && errno == EACCES) lock_.reset(open(path_.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666));
  if (!lock_) throw_errno("cannot create {}", path_.string());
  if (flock(lock_.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) throw_errno("cannot lock {}", path_.string());
    return false;
  }
  // The last holder may have removed the file since we opened it.
  struct stat held {};
  struct stat named {};
  return fstat(lock_.get(), &held) == 0 && stat(path_.c_str(), &named) == 0 && held.st_ino == named.st_ino;
}

}  // namespace rdma_probe::report
