#include "job/trust.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <deque>

#include "base/text.hpp"

namespace rdma_probe::job {
namespace {

constexpr int max_links = 40;  // as in Linux

std::optional<std::string> why_entry_untrusted(const Path& entry, const struct stat& status, bool is_last,
                                               const Owners& owners) {
  if (!owners.contains(status.st_uid)) {
    return fmt::format("{} belongs to user {}; give it to root", printable(entry.string()), status.st_uid);
  }
  // In a sticky folder such as /tmp, others can add entries but cannot replace the one that is checked next.
  const bool sticky_parent = !is_last && S_ISDIR(status.st_mode) && (status.st_mode & S_ISVTX) != 0;
  if (S_ISLNK(status.st_mode) || sticky_parent || (status.st_mode & (S_IWGRP | S_IWOTH)) == 0) return std::nullopt;
  return fmt::format("{} can be changed by other users; chmod go-w it", printable(entry.string()));
}

}  // namespace

Owners site_owners(const Path& slurm_conf) {
  struct stat status {};
  return {0, stat(slurm_conf.c_str(), &status) == 0 ? status.st_uid : 0};
}

Owners trusted_owners() {
  Owners owners = site_owners(environment_value("SLURM_CONF").value_or("/etc/slurm/slurm.conf"));
  owners.insert(geteuid());
  return owners;
}

std::optional<std::string> why_untrusted(const Path& path, const Owners& owners) {
  std::deque<Path> steps;
  const auto take_first = [&steps](const Path& way) {
    steps.insert(steps.begin(), way.begin(), way.end());
    std::erase_if(steps, [](const Path& step) { return step.empty() || step == "."; });
  };
  std::error_code ignored;
  take_first(std::filesystem::absolute(path, ignored));
  Path reached;
  for (int links = 0; !steps.empty() && links <= max_links;) {
    const Path entry = steps.front() == ".." ? reached.parent_path() : reached / steps.front();
    steps.pop_front();
    struct stat status {};
    if (lstat(entry.c_str(), &status) != 0) break;
    if (auto reason = why_entry_untrusted(entry, status, steps.empty(), owners)) return reason;
    if (S_ISLNK(status.st_mode)) {
      ++links;
      take_first(std::filesystem::read_symlink(entry, ignored));
    } else {
      reached = entry;
    }
  }
  return std::nullopt;
}

}  // namespace rdma_probe::job
