#include "site/requeue.hpp"

#include <csignal>

#include "base/error.hpp"
#include "base/hostlist.hpp"
#include "base/text.hpp"
#include "protocol/batch.hpp"
#include "report/output.hpp"
#include "report/standing.hpp"
#include "report/wording.hpp"
#include "site/job_comment.hpp"
#include "site/job_output.hpp"
#include "site/next_attempt.hpp"

namespace rdma_probe::site {
namespace {

void requeue(const RunRecord& report, const RequeueRequest& request) {
  const SlurmJob job = own_job();
  if (job.count("BatchFlag") == 0 || (report.job_id && report.job_id != job.text("JobId")))
    throw Error("it is not a batch job");
  if (!job.text("HetJobId").empty()) throw Error("it is a heterogeneous job");
  if (job.text("JobState") != "RUNNING") throw Error("it is no longer running");
  if (job.count("Requeue") == 0)
    throw Error("it was submitted with --no-requeue, or the site has JobRequeue=0; add --requeue");
  job::JobNote note = note_of(job);
  if (note.requeues >= request.max_requeues) {
    throw Error("the probe has requeued it {}, which is the limit of max-requeues",
                report::counted(note.requeues, "time"));
  }
  if (request.avoided.empty() && !request.spares) throw Error("no choice of nodes avoids the fault");
  const NextAttempt next(job, request);
  next.check_that_it_can_run();

  // Counted first, so that the limit holds even if Slurm then refuses the exclusions.
  ++note.requeues;
  if (request.spares) note.script_node_count = request.spares->script_node_count;
  save_note(job, note);
  const Path kept = fmt::format("rdma-probe-{}-{}.json", job.text("JobId"), job.count("Restarts"));
  if (report::write_outputs(report, {kept})) tell(fmt::format("the report is kept in {}", kept.string()));
  OutputSetAside output(job);
  tell(fmt::format("requeueing job {}, {}", job.id(), next.in_words()));
  // Slurm takes the changes only for a queued job, and meanwhile ends this one. So one scontrol sends all requests, at
  // once and with SIGTERM ignored.
  std::signal(SIGTERM, SIG_IGN);
  try {
    slurm::ask({"/bin/sh", "-c", "trap '' TERM; exec scontrol"},
               {.input = fmt::format("requeue {}\n{}", job.id(), next.scontrol_updates())});
  } catch (const Error& error) {
    if (own_job().count("Restarts") == job.count("Restarts")) throw;
    tell(fmt::format("warning: the job was requeued, but may return to the same nodes: {}", error.what()));
  }
  output.leave_for_next_start();
}

}  // namespace

bool requeue_own_job(const RunRecord& report, const RequeueRequest& request) {
  try {
    requeue(report, request);
    return true;
  } catch (const Error& error) {
    tell(fmt::format("the job cannot be requeued: {}", error.what()));
    return false;
  }
}

bool requeue_own_job(const RunRecord& report, std::uint32_t max_requeues) {
  RequeueRequest request{expand_hostlist(report::exclude_list(report)), max_requeues};
  // Slurm would ask for the nodes that were given back again.
  if (environment_value(protocol::spare_nodes_variable) && !request.avoided.empty()) {
    const Nodes nodes = expand_hostlist(environment_value("SLURM_JOB_NODELIST").value_or(""));
    request.spares = {nodes_except(nodes, request.avoided), nodes.size()};
  }
  return requeue_own_job(report, request);
}

std::optional<std::size_t> script_node_count_after_requeue() {
  if (!environment_value("SLURM_RESTART_COUNT")) return std::nullopt;
  return note_of(own_job()).script_node_count;
}

}  // namespace rdma_probe::site
