// Slurm has just emptied a restarted job's output files. What the probe set aside at the requeue goes back into them.

#include <fcntl.h>
#include <sys/stat.h>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "cancellable.hpp"
#include "protocol/batch.hpp"

namespace rdma_probe::plugin {
namespace {

void move_content(const Path& from, int to) {
  const Descriptor file(open(from.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  struct stat facts {};
  // Others may be able to write in that folder.
  if (!file || fstat(file.get(), &facts) != 0 || !S_ISREG(facts.st_mode) || facts.st_uid != getuid()) return;
  for (off_t left = facts.st_size; left > 0;) {
    std::string piece;
    if (read_some(file.get(), piece) != ReadStatus::data) throw Error("cannot read {} to its end", from.string());
    write_all(to, piece, Deadline(60s));
    left -= static_cast<off_t>(piece.size());
  }
  if (fsync(to) == 0) unlink(from.c_str());
}

}  // namespace

void restore_earlier_output(spank_t spank) {
  if (!is_batch_step(spank)) return;
  const auto restarts = parse_number<std::uint16_t>(task_variable(spank, "SLURM_RESTART_COUNT").value_or(""));
  if (!restarts) return;
  const Cancellable while_copying;
  const std::string job = task_variable(spank, "SLURM_JOB_ID").value_or("");
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) {
    std::error_code error;
    const Path output = std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", fd), error);
    for (std::size_t attempt = 0; !error && attempt < *restarts; ++attempt)
      move_content(protocol::earlier_output_path(output, job, attempt), fd);
  }
}

}  // namespace rdma_probe::plugin
