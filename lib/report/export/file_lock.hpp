#pragma once

#include "base/descriptor.hpp"
#include "base/files.hpp"

namespace rdma_probe::report {

// Keeps other writers of a file out until the object goes. Replacing the file would drop a lock on the file itself, so
// the lock is on FILE.lock, which exists only meanwhile.
class FileLock {
 public:
  FileLock(const Path& file, Deadline deadline);
  ~FileLock();
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;

 private:
  bool try_lock();

  Path path_;
  Descriptor lock_;
};

}  // namespace rdma_probe::report
