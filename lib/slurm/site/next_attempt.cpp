#include "site/next_attempt.hpp"

#include "base/error.hpp"
#include "base/hostlist.hpp"
#include "base/text.hpp"
#include "report/wording.hpp"

namespace rdma_probe::site {
namespace {

// From Slurm 23.02. Before it, a running job shows only the nodes that it has.
std::optional<std::size_t> requested_node_count(const SlurmJob& job) {
  for (const std::string& item : split(job.text("ReqTRES"), ",")) {
    if (item.starts_with("node=")) return parse_number<std::size_t>(item.substr(5));
  }
  return std::nullopt;
}

// Empty if Slurm does not say, as under PrivateData=nodes.
Nodes nodes_of_partition(const std::string& partition) {
  const ProcessOutput listing =
      slurm::run({"sinfo", "--noheader", "--Node", "--partition=" + partition, "--format=%N"});
  return listing.status == 0 ? split(listing.out, "\n") : Nodes();
}

}  // namespace

NextAttempt::NextAttempt(const SlurmJob& job, const RequeueRequest& request)
    : job_(job), excluded_(job.nodes("ExcNodeList")), required_(job.nodes("ReqNodeList")), is_resized_(request.spares) {
  for (std::string& node : nodes_except(request.avoided, excluded_)) excluded_.push_back(std::move(node));
  const std::size_t held = std::max<std::size_t>(job.nodes("NodeList").size(), 1);
  const std::size_t tasks = job.count("NumTasks");
  const std::size_t tasks_per_node = job.count("NtasksPerN:B:S:C");
  if (request.spares) {
    node_count_ = std::max(request.spares->kept.size(), request.spares->script_node_count);
    required_ = nodes_except(required_, nodes_except(required_, request.spares->kept));
  } else if (request.least_nodes || tasks_per_node == 0) {
    node_count_ = std::min(held, request.least_nodes.value_or(requested_node_count(job).value_or(held)));
  } else {
    node_count_ = held;  // its total of tasks may be the user's own
  }
  if (tasks_per_node > 0) {
    task_count_ = tasks_per_node * node_count_;
    has_new_totals_ = task_count_ < tasks;
  } else if (tasks > held && !request.spares) {
    task_count_ = tasks;
  }
}

// Only Slurm knows all that a job's reservation, features, memory and GPUs leave it.
bool NextAttempt::slurm_would_start_it(const Nodes& excluded) const {
  std::vector<std::string> argv{"sbatch", "--test-only", "--wrap=true", fmt::format("--nodes={}", node_count_),
                                fmt::format("--ntasks={}", std::max(task_count_, node_count_))};
  const auto add = [&](const char* option, const std::string& value) {
    if (!value.empty() && value != "0") argv.push_back(fmt::format("--{}={}", option, value));
  };
  for (const auto& [option, field] :
       {std::pair("partition", "Partition"), std::pair("account", "Account"), std::pair("qos", "QOS"),
        std::pair("reservation", "Reservation"), std::pair("constraint", "Features"), std::pair("time", "TimeLimit"),
        std::pair("cpus-per-task", "CPUs/Task"), std::pair("mincpus", "MinCPUsNode"), std::pair("mem", "MinMemoryNode"),
        std::pair("mem-per-cpu", "MinMemoryCPU"), std::pair("tmp", "MinTmpDiskNode")})
    add(option, job_.text(field));
  add("gres", join(job_.resources("TresPerNode"), ","));
  add("gpus", std::to_string(job_.gpu_count("TresPerJob")));
  add("gpus-per-task", std::to_string(job_.gpu_count("TresPerTask")));
  add("nodelist", fold_hostlist(required_));
  add("exclude", fold_hostlist(excluded));
  if (job_.count("Contiguous") > 0) argv.emplace_back("--contiguous");
  return slurm::run(std::move(argv), {.environment = environment_without_job_options()}).status == 0;
}

void NextAttempt::check_that_it_can_run() const {
  const std::string list = fold_hostlist(excluded_);
  if (list.find_first_of(" \t\n\"'") != std::string::npos) throw Error("'{}' is no list of Slurm's nodes", list);
  if (const Nodes named = nodes_except(required_, nodes_except(required_, excluded_)); !named.empty())
    throw Error("it asked for {} by name", fold_hostlist(named));
  if (slurm_would_start_it(excluded_)) return;
  const Nodes partition = nodes_of_partition(job_.text("Partition"));
  if (const std::size_t left = nodes_except(partition, excluded_).size(); !partition.empty() && left < node_count_) {
    throw Error("it needs {}, and the partition {} would have only {} left", report::counted(node_count_, "node"),
                job_.text("Partition"), left);
  }
  // A site may refuse the question itself, as for a limit on queued jobs. It then does so whatever is excluded.
  if (slurm_would_start_it(job_.nodes("ExcNodeList")))
    throw Error("without {}, too few of the nodes in service have what it asks for", list);
}

std::string NextAttempt::scontrol_updates() const {
  std::string fields;
  if (!excluded_.empty()) fields += " ExcNodeList=" + fold_hostlist(excluded_);
  if (is_resized_ || has_new_totals_) {
    // Slurm keeps the totals that it worked out for the larger job.
    const std::size_t cpus = std::max(node_count_ * job_.count("MinCPUsNode"), task_count_ * job_.count("CPUs/Task"));
    fields += fmt::format(" NumCPUs={}", cpus);
    if (task_count_ > 0) fields += fmt::format(" NumTasks={}", task_count_);
  }
  if (is_resized_) {
    fields += fmt::format(" NumNodes={0}-{0}", node_count_);
    if (!job_.text("ReqNodeList").empty()) fields += " ReqNodeList=" + fold_hostlist(required_);
  }
  return fmt::format("update JobId={}{}\n", job_.id(), fields);
}

std::string NextAttempt::in_words() const {
  std::vector<std::string> changes;
  if (is_resized_) changes.push_back(report::counted(node_count_, "node"));
  if (!excluded_.empty()) changes.push_back(fold_hostlist(excluded_) + " excluded");
  return "with " + join(changes, " and ");
}

}  // namespace rdma_probe::site
