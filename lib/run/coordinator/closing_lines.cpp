#include "coordinator/closing_lines.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/hostlist.hpp"
#include "base/text.hpp"

namespace rdma_probe::coordinator {
namespace {

std::vector<std::string> names_or_none(std::string_view hostlist) {
  try {
    return expand_hostlist(hostlist);
  } catch (const UsageError&) {
    return {};  // srun takes more forms than host lists
  }
}

std::string node_option(std::string_view name, std::vector<std::string> nodes) {
  return fmt::format("--{}={}", name, shell_quote(fold_hostlist(std::move(nodes))));
}

// Inside a job srun takes both counts from the environment, and refuses them once there are fewer nodes.
std::string srun_line(std::size_t nodes, std::size_t tasks, const std::string& node_choice, const SrunCall& call) {
  return printable(fmt::format("srun --nodes={} --ntasks={} {} {}{}{}", nodes, tasks, node_choice, call.other_options,
                               call.other_options.empty() ? "" : " ",
                               call.command.empty() ? "COMMAND" : call.command)) +
         "\n";
}

}  // namespace

SrunCall call_in_this_environment() {
  if (!environment_value("SLURM_JOB_ID")) return {};
  return {.inside_job = true,
          .job_nodes = environment_value("SLURM_JOB_NODELIST").value_or(""),
          .task_count = parse_number<std::size_t>(environment_value("SLURM_NTASKS").value_or("")).value_or(0)};
}

std::string way_around_faults(const RunRecord& report, const SrunCall& call) {
  std::vector<std::string> step_nodes;
  step_nodes.reserve(report.nodes.size());
  for (const Inventory& node : report.nodes) step_nodes.push_back(node.name);
  return way_around(step_nodes, report.nodes_standing(NicStatus::bad), call);
}

std::string way_around(const std::vector<std::string>& step_nodes, const std::vector<std::string>& faulty_nodes,
                       const SrunCall& call) {
  if (faulty_nodes.empty()) return "";
  std::vector<std::string> avoided = names_or_none(call.excluded_nodes);
  avoided.insert(avoided.end(), faulty_nodes.begin(), faulty_nodes.end());
  const std::string exclusion = node_option("exclude", avoided);
  // A command keeps to the nodes that were named for it. A probe alone says nothing about where the work is to run.
  const bool keeps_to_named = !call.named_nodes.empty() && !call.command.empty();
  std::vector<std::string> left = keeps_to_named ? step_nodes : names_or_none(call.job_nodes);
  if (left.empty()) left = step_nodes;
  const std::size_t wanted = call.command.empty() ? left.size() : step_nodes.size();
  const auto tasks_on = [&](std::size_t nodes) { return std::max(nodes, call.task_count * nodes / wanted); };
  std::erase_if(left, [gone = std::set(avoided.begin(), avoided.end())](auto& name) { return gone.contains(name); });

  if (!call.inside_job && (!keeps_to_named || left.empty()))
    return "rdma-probe: to run on other nodes:\n" + srun_line(wanted, tasks_on(wanted), exclusion, call);
  if (left.empty()) {
    return fmt::format("rdma-probe: none of these nodes is clear of the fault; submit the job again with {}\n",
                       printable(exclusion));
  }
  const std::size_t count = std::min(wanted, left.size());
  return fmt::format("rdma-probe: to run on {} of the other nodes{}:\n", count, call.inside_job ? " of this job" : "") +
         srun_line(count, tasks_on(count), keeps_to_named ? node_option("nodelist", left) : exclusion, call);
}

}  // namespace rdma_probe::coordinator
