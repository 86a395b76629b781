#include "site/job_comment.hpp"

namespace rdma_probe::site {

job::JobNote note_of(const SlurmJob& job, const slurm::Call& call) {
  std::string comment =
      slurm::ask({"squeue", "--noheader", "--all", "--array", "--jobs=" + job.id(), "--format=%k"}, call);
  if (comment.ends_with('\n')) comment.pop_back();
  return job::JobNote::parse(comment == "(null)" ? "" : comment);
}

void save_note(const SlurmJob& job, const job::JobNote& note, const slurm::Call& call) {
  slurm::ask({"scontrol", "update", "JobId=" + job.id(), "Comment=" + note.comment()}, call);
}

}  // namespace rdma_probe::site
