#include "client/job_owner.hpp"

#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include <cstdlib>

#include "base/error.hpp"

namespace rdma_probe::slurm {

JobOwner JobOwner::ourselves() { return {std::to_string(geteuid()), geteuid(), getegid()}; }

JobOwner JobOwner::named(const std::string& name) {
  const passwd* entry = getpwnam(name.c_str());
  if (entry == nullptr) throw UsageError("--user takes the name of a user, and this host has none called '{}'", name);
  return {name, entry->pw_uid, entry->pw_gid};
}

ActingAs::ActingAs(const JobOwner& owner) : switched_(owner.uid != geteuid()), root_gid_(getegid()) {
  if (!switched_) return;
  root_groups_.resize(std::max(0, getgroups(0, nullptr)));
  // Root stays the saved user, which exec() does not pass on.
  if (getgroups(static_cast<int>(root_groups_.size()), root_groups_.data()) < 0 ||
      initgroups(owner.name.c_str(), owner.gid) != 0 || setresgid(owner.gid, owner.gid, root_gid_) != 0 ||
      setresuid(owner.uid, owner.uid, 0) != 0) {
    const std::string cause = errno_text(errno);
    become_root_again();
    throw UsageError("cannot act as the user {}: {}", owner.name, cause);
  }
}

void ActingAs::become_root_again() const {
  if (!switched_ || (setresuid(0, 0, 0) == 0 && setresgid(root_gid_, root_gid_, root_gid_) == 0 &&
                     setgroups(root_groups_.size(), root_groups_.data()) == 0))
    return;
  std::abort();  // as someone else it could clear nothing up
}

}  // namespace rdma_probe::slurm
