#pragma once

#include "base/files.hpp"
#include "site/slurm_job.hpp"

namespace rdma_probe::site {

// The file that a job's StdOut or StdErr names. scontrol fills in only some of sbatch's patterns, and which ones
// depends on its release.
Path with_patterns_filled(const std::string& name, const SlurmJob& job);

// Slurm empties a job's output files when the job starts again, and a job's open mode cannot be changed. So they are
// renamed, which keeps what is still to be written too. The plugin puts them back at the next start.
class OutputSetAside {
 public:
  // Throws Error if some output would be lost.
  explicit OutputSetAside(const SlurmJob& job);
  OutputSetAside(const OutputSetAside&) = delete;
  OutputSetAside& operator=(const OutputSetAside&) = delete;
  // Undoes it, unless the job was requeued.
  ~OutputSetAside() { put_back(); }

  void leave_for_next_start() { moved_.clear(); }

 private:
  void put_back() const;

  std::map<Path, Path> moved_;  // from, to
};

}  // namespace rdma_probe::site
