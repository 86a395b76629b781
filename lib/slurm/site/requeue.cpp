#include "site/requeue.hpp"

#include <csignal>
#include <set>

#include "base/error.hpp"
#include "base/hostlist.hpp"
#include "base/text.hpp"
#include "report/output.hpp"
#include "report/standing.hpp"
#include "report/wording.hpp"
#include "site/slurm_commands.hpp"

namespace rdma_probe::site {
namespace {

// A job that can never start again would wait in the queue for ever.
void check_that_it_can_run_again(const SlurmJob& job, const std::set<std::string>& excluded) {
  for (const std::string& node : job.required_nodes) {
    if (excluded.contains(node)) throw Error("it asked for {} by name", node);
  }
  const Nodes listed =
      split(slurm::ask({"sinfo", "--noheader", "--Node", "--partition=" + job.partition, "--format=%N"}), "\n");
  std::set<std::string> left(listed.begin(), listed.end());
  std::erase_if(left, [&](const std::string& node) { return excluded.contains(node); });
  if (left.size() < job.nodes.size()) {
    throw Error("it has {}, and the partition {} would have only {} left", report::counted(job.nodes.size(), "node"),
                job.partition, left.size());
  }
}

void requeue(const RunRecord& report, std::uint32_t max_requeues) {
  const SlurmJob job = own_job();
  if (!job.is_batch || (report.job_id && report.job_id != environment_value("SLURM_JOB_ID")))
    throw Error("it is not a batch job");
  if (environment_value("SLURM_HET_SIZE")) throw Error("it is a heterogeneous job");
  if (!job.may_requeue) throw Error("it was submitted with --no-requeue, or the site has JobRequeue=0; add --requeue");
  if (job.restarts >= max_requeues)
    throw Error("it has been restarted {}, which is the limit of max-requeues", report::counted(job.restarts, "time"));
  const Nodes bad = expand_hostlist(report::exclude_list(report));
  if (bad.empty()) throw Error("no choice of nodes avoids the fault");
  std::set<std::string> excluded(job.excluded_nodes.begin(), job.excluded_nodes.end());
  excluded.insert(bad.begin(), bad.end());
  const std::string list = fold_hostlist({excluded.begin(), excluded.end()});
  if (list.find_first_of(" \t\n\"'") != std::string::npos) throw Error("'{}' is no list of Slurm's nodes", list);
  check_that_it_can_run_again(job, excluded);

  // The job's output is emptied when it starts again.
  const Path kept = kept_report_path(job.restarts);
  if (report::write_outputs(report, {kept})) tell(fmt::format("the report is kept in {}", kept.string()));
  tell(fmt::format("requeueing job {}, with {} excluded", job.id, list));
  // Slurm takes the exclusion only for a queued job, and meanwhile ends this one. So one scontrol sends both requests,
  // at once and with SIGTERM ignored.
  std::signal(SIGTERM, SIG_IGN);
  slurm::ask({"/bin/sh", "-c", "trap '' TERM; exec scontrol"},
             {.input = fmt::format("requeue {0}\nupdate JobId={0} ExcNodeList={1}\n", job.id, list)});
}

}  // namespace

Path kept_report_path(std::uint32_t attempt) {
  return fmt::format("rdma-probe-{}-{}.json", environment_value("SLURM_JOB_ID").value_or(""), attempt);
}

bool requeue_own_job(const RunRecord& report, std::uint32_t max_requeues) {
  try {
    requeue(report, max_requeues);
    return true;
  } catch (const Error& error) {
    tell(fmt::format("the job cannot be requeued: {}", error.what()));
    return false;
  }
}

}  // namespace rdma_probe::site
