#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace rdma_probe::slurm {

// The user in whose name Slurm's commands run.
struct JobOwner {
  std::string name;
  uid_t uid = 0;
  gid_t gid = 0;

  static JobOwner ourselves();
  // Throws UsageError if there is no such user.
  static JobOwner named(const std::string& name);
};

// While this lives, what root starts runs as the owner, for good. salloc and srun lost their own --uid in Slurm 23.11.
class ActingAs {
 public:
  explicit ActingAs(const JobOwner& owner);
  ActingAs(const ActingAs&) = delete;
  ActingAs& operator=(const ActingAs&) = delete;
  ~ActingAs() { become_root_again(); }

 private:
  void become_root_again() const;

  bool switched_ = false;
  gid_t root_gid_ = 0;
  std::vector<gid_t> root_groups_;
};

}  // namespace rdma_probe::slurm
