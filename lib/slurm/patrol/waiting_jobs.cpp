#include "patrol/waiting_jobs.hpp"

#include <algorithm>
#include <ctime>

#include "base/hostlist.hpp"
#include "base/text.hpp"
#include "client/commands.hpp"
#include "patrol/waiting.hpp"

namespace rdma_probe::patrol {
namespace {

// A little over Slurm's default batch_sched_delay and bf_interval.
constexpr Duration main_scheduler_turn = 5s;
constexpr Duration backfill_turn = 35s;

struct WaitingJob {
  std::size_t node_count = 1;
  std::optional<std::int64_t> start_s;  // since 1970
  std::string planned_nodes;
  std::string reason;
};

// Unlike slurm::squeue(), this leaves an array of thousands of tasks in one line.
std::vector<WaitingJob> waiting_jobs() {
  const std::string listing =
      slurm::ask({"squeue", "--noheader", "--all", "--noconvert", "--states=PENDING", "--format=%D|%S|%Y|%r"},
                 {.environment = environment_with({{"SLURM_TIME_FORMAT", "%s"}})});
  std::vector<WaitingJob> jobs;
  for (const std::string& line : split(listing, "\n")) {
    const slurm::Row row = slurm::columns_of(line, 4);
    jobs.push_back({parse_number<std::size_t>(row[0]).value_or(1), parse_number<std::int64_t>(row[1]),
                    row[2] == "(null)" ? "" : row[2], row[3]});
  }
  return jobs;
}

// How long Slurm may take to start the job once nodes are free. Free nodes do not help a job that is held.
Duration scheduler_turn_for(const WaitingJob& job) {
  const std::string& reason = job.reason;
  if (reason == "None" || reason == "Resources" || reason == "Priority" || reason.starts_with("Nodes required"))
    return backfill_turn;
  return reason.starts_with("ReqNodeNotAvail") ? main_scheduler_turn : 0s;
}

}  // namespace

void give_way_to_waiting_jobs(const std::optional<std::string>& partitions) {
  const auto began = Clock::now();
  const auto all_had_their_turn = [&] {
    std::vector<WaitingJob> jobs = waiting_jobs();
    std::erase_if(jobs, [&](const WaitingJob& job) { return Clock::now() - began >= scheduler_turn_for(job); });
    if (jobs.empty()) return true;
    const SlurmNodes nodes = list_slurm_nodes(partitions);
    const std::size_t with_room = std::count_if(nodes.begin(), nodes.end(), [](const auto& node) {
      return node.second.is_free() || node.second.state.contains("mixed");
    });
    return std::all_of(jobs.begin(), jobs.end(), [&](const WaitingJob& job) { return job.node_count > with_room; });
  };
  wait_until(all_had_their_turn, backfill_turn);
}

std::map<std::string, Duration> time_until_planned_jobs() {
  constexpr std::int64_t day_s = std::int64_t{24} * 3600;
  std::map<std::string, Duration> times;
  for (const WaitingJob& job : waiting_jobs()) {
    if (!job.start_s || job.planned_nodes.empty()) continue;
    const Duration time = std::chrono::seconds(std::clamp<std::int64_t>(*job.start_s - std::time(nullptr), 0, day_s));
    for (const std::string& node : expand_hostlist(job.planned_nodes)) {
      Duration& earliest = times.try_emplace(node, time).first->second;
      earliest = std::min(earliest, time);
    }
  }
  return times;
}

}  // namespace rdma_probe::patrol
