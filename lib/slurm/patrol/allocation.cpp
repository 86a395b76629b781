#include "patrol/allocation.hpp"

#include <poll.h>

#include <algorithm>
#include <csignal>

#include "base/hostlist.hpp"
#include "base/text.hpp"
#include "client/commands.hpp"
#include "patrol/waiting.hpp"
#include "site/probe_process.hpp"

namespace rdma_probe::patrol {
namespace {

constexpr Duration epilog_limit = 5min;
constexpr std::string_view grant_marker = "granted ";
constexpr const char* top_priority = "4294967293";  // what salloc's TOP stands for

std::vector<std::string> gpu_options(const NodeKind& kind) {
  if (kind.gpus().empty()) return {};
  return {"--gres=" + kind.gpus()};
}

std::vector<std::string> salloc_command(const AllocationRequest& request) {
  std::vector<std::string> argv = gpu_options(request.kind);
  // With --time-min, a QOS's lower MaxWall will do.
  argv.insert(argv.begin(), {"salloc", "--quiet", "--exclusive", "--no-kill",
                             fmt::format("--immediate={}", request.longest_wait.count()), "--chdir=/", "--time-min=1",
                             fmt::format("--time={}", request.time_limit.count()), "--job-name=" + request.job_name,
                             "--partition=" + request.kind.partition.name,
                             fmt::format("--nodes={}-{}", request.least_nodes, request.most_nodes)});
  if (!request.required.empty()) argv.push_back("--nodelist=" + fold_hostlist(request.required));
  if (!request.excluded.empty()) argv.push_back("--exclude=" + fold_hostlist(request.excluded));
  if (!request.reservation.empty()) argv.push_back("--reservation=" + request.reservation);
  if (request.owner.uid == 0) argv.emplace_back("--priority=TOP");
  argv.insert(
      argv.end(),
      {"/bin/sh", "-c", fmt::format(R"(echo "{}$SLURM_JOB_ID $SLURM_JOB_NODELIST"; read -r _ || true)", grant_marker)});
  return argv;
}

std::vector<std::string> job_ids(std::vector<std::string> filters) {
  filters.emplace_back("--format=%A");
  std::vector<std::string> ids;
  for (const slurm::Row& row : slurm::squeue(std::move(filters), 1)) ids.push_back(row[0]);
  return ids;
}

void await_end_of(const std::vector<std::string>& jobs) {
  wait_until([&] { return job_ids({"--jobs=" + join(jobs, ","), "--states=PD,CF,R,S,CG"}).empty(); }, epilog_limit);
}

// Only root may ask for a priority, so another owner's job gets it once it waits. Gives whether there was one.
bool move_to_front(const AllocationRequest& request) {
  const auto jobs = job_ids({"--name=" + request.job_name, "--user=" + request.owner.name, "--states=PENDING"});
  for (const std::string& job : jobs)
    slurm::run({"scontrol", "update", "JobId=" + job, fmt::format("Priority={}", top_priority)});
  return !jobs.empty();
}

}  // namespace

Allocation::Allocation(AllocationRequest request) : request_(std::move(request)) {
  {
    auto [ours, theirs] = make_socket_pair();
    lifeline_ = std::move(ours);
    const int end = theirs.get();
    const slurm::ActingAs owner(request_.owner);
    // In a process group of its own, it outlives whatever kills the patrol's, and gives the nodes back.
    salloc_.emplace(ProcessSpec{.argv = salloc_command(request_),
                                .descriptors = {{end, STDIN_FILENO}, {end, STDOUT_FILENO}, {end, STDERR_FILENO}},
                                .own_process_group = true});
  }
  try {
    await_grant();
  } catch (const Error&) {
    release();
    throw;
  }
}

void Allocation::await_grant() {
  // salloc waits for the site's prolog.
  const Deadline deadline(request_.time_limit);
  bool needs_priority = geteuid() == 0 && request_.owner.uid != 0;
  for (std::string said; !deadline.expired();) {
    stop_if_signalled();
    if (!wait_for(lifeline_.get(), POLLIN, deadline.within(500ms))) {
      needs_priority = needs_priority && !move_to_front(request_);
      continue;
    }
    if (read_some(lifeline_.get(), said) == ReadStatus::closed) throw_refusal(join(split(said, "\n"), "; "));
    for (const std::string& line : split(said.substr(0, said.rfind('\n') + 1), "\n")) {
      const std::vector<std::string> words = split(line, " ");
      if (!line.starts_with(grant_marker) || words.size() != 3) continue;
      job_id_ = words[1];
      nodes_ = expand_hostlist(words[2]);
      return;
    }
  }
  throw NodesTaken("the nodes were not ready within the job's time limit; see the prolog's log");
}

void Allocation::throw_refusal(const std::string& messages) const {
  const auto says = [&](const char* words) { return to_lower(messages).find(words) != std::string::npos; };
  if (says("invalid user id") && request_.owner.uid == 0) {
    throw UsageError(
        "Slurm refuses root's jobs in the partition {}, as it does under DisableRootJobs; give --user the name of an "
        "account that may run jobs there",
        request_.kind.partition.name);
  }
  // These will be no better next time, so a timer's unit must fail.
  if (says("invalid") || says("denied") || says("not permitted") || says("violates") || says("unspecified error")) {
    throw UsageError(
        "Slurm refuses the patrol's job in the partition {}: '{}'; choose another with -p or another account with "
        "--user, or set SALLOC_ACCOUNT or SALLOC_QOS",
        request_.kind.partition.name, messages);
  }
  if (says("timed out")) throw NodesTaken("Slurm did not start the patrol's job at once");
  throw NodesTaken("Slurm gave the patrol no nodes: '{}'", messages);
}

void Allocation::refuse_other_jobs() const {
  if (!request_.kind.partition.forces_sharing) return;
  for (const std::string& job : job_ids({"--nodelist=" + fold_hostlist(nodes_), "--states=CF,R,S"})) {
    if (job != job_id_) throw NodesTaken("the scan gave way to job {}, which OverSubscribe=FORCE put beside it", job);
  }
}

RunRecord Allocation::scan(const std::vector<std::string>& probe_arguments, bool with_nccl, bool quiet) const {
  site::ProbeRequest probe{probe_arguments, request_.time_limit, quiet};
  with_nccl = with_nccl && !request_.kind.gpus().empty();
  std::erase_if(probe.arguments, [&](const std::string& word) { return !with_nccl && word.starts_with("--nccl-"); });
  probe.arguments.insert(probe.arguments.end(),
                         {with_nccl ? "--mode=nccl" : "--mode=scan", "--nodelist=" + fold_hostlist(nodes_),
                          "--srun-option=--quiet", "--srun-option=--chdir=/", "--srun-option=--cpu-bind=none"});
  for (const std::string& option : gpu_options(request_.kind)) probe.arguments.push_back("--srun-option=" + option);
  refuse_other_jobs();
  setenv("SLURM_JOB_ID", job_id_.c_str(), 1);
  std::optional<slurm::ActingAs> owner(request_.owner);
  probe.every_second = [&] {
    owner.reset();  // the probe has started
    stop_if_signalled();
    refuse_other_jobs();
  };
  site::ProbeResult result = site::run_probe(probe);
  stop_if_signalled();
  refuse_other_jobs();
  if (!result.report || result.report->interrupted) throw NodesTaken("the scan did not run to its end");
  return std::move(*result.report);
}

void Allocation::release() noexcept try {
  unsetenv("SLURM_JOB_ID");
  lifeline_.reset();
  if (!salloc_) return;
  if (job_id_.empty()) salloc_->signal(SIGTERM);
  if (!salloc_->wait(Deadline(30s))) end_jobs_named(request_.job_name);
  if (!job_id_.empty()) await_end_of({job_id_});
} catch (const std::exception& error) {
  std::fprintf(stderr, "rdma-probe: the patrol's job may last until its time limit: %s\n", error.what());
}

void end_jobs_named(const std::string& job_name) {
  const std::vector<std::string> jobs = job_ids({"--name=" + job_name, "--states=PD,CF,R,S,CG"});
  if (jobs.empty()) return;
  // One that has ended meanwhile makes scancel complain.
  for (const std::string& job : jobs) slurm::run({"scancel", job});
  await_end_of(jobs);
}

}  // namespace rdma_probe::patrol
