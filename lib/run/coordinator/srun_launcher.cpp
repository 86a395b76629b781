// `rdma-probe run` starts the agents with an srun of its own.

#include <algorithm>
#include <csignal>

#include "base/hostlist.hpp"
#include "base/text.hpp"
#include "client/commands.hpp"
#include "coordinator/step_launcher.hpp"

namespace rdma_probe::coordinator {
namespace {

// Of the newest pending job that this login session submitted.
std::optional<std::string> pending_job_and_reason() try {
  for (const slurm::Row& row : slurm::squeue({fmt::format("--user={}", getuid()), "--states=PENDING", "--sort=-i",
                                              "--Format=AllocSID:|,JobID:|,Reason:400"},
                                             3, {.deadline = Deadline(3s)})) {
    if (row[0] == std::to_string(getsid(0)))
      return printable(fmt::format("job {} was still queued, for the reason {}", row[1], row[2]));
  }
  return std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

// With --exclusive, a step that is given a task count gets only one core for each task.
std::vector<std::string> with_one_task_per_node(std::vector<std::string> arguments, bool inside_job) {
  // There it reserves no node, and a step has all the job's cores by default.
  if (inside_job) std::erase(arguments, "--exclusive");
  const auto counts_tasks = [](const std::string& word) {
    return word.starts_with("-n") || word.starts_with("--ntasks");
  };
  const bool is_exclusive = std::count(arguments.begin(), arguments.end(), "--exclusive") > 0;
  if (!is_exclusive || std::any_of(arguments.begin(), arguments.end(), counts_tasks))
    arguments.insert(arguments.begin(), "--ntasks-per-node=1");
  return arguments;
}

class SrunLauncher final : public StepLauncher {
 public:
  SrunLauncher(const options::RunSettings& settings, LaunchRequest request)
      : StepLauncher(settings), request_(std::move(request)) {
    node_order = expand_hostlist(request_.nodes);
    srun_call = call_in_this_environment();
    request_.arguments = with_one_task_per_node(std::move(request_.arguments), srun_call.inside_job);
  }

  bool launch(Fleet& fleet, const std::string& token) override {
    listen(fleet);
    ProcessSpec spec{.argv = {"srun", "--job-name=rdma-probe", "--mpi=none", "--input=none"},
                     .environment = environment_with(
                         {{protocol::port_variable, std::to_string(port_)}, {protocol::token_variable, token}}),
                     .own_process_group = true};
    // Inside a job, its task count would otherwise apply to our step too.
    std::erase_if(*spec.environment, [](const std::string& entry) {
      return entry.starts_with("SLURM_NTASKS=") || entry.starts_with("SLURM_NPROCS=");
    });
    if (!node_order.empty()) {
      const std::string nodes = fold_hostlist(node_order);
      spec.argv.push_back("--nodelist=" + nodes);
      spec.argv.push_back(fmt::format("--nodes={}", expand_hostlist(nodes).size()));
    }
    spec.argv.insert(spec.argv.end(), request_.arguments.begin(), request_.arguments.end());
    spec.argv.insert(spec.argv.end(), {request_.agent_path.string(), "agent"});
    srun_.emplace(spec);
    job_id = environment_value("SLURM_JOB_ID");
    return true;
  }

  bool check_arrivals(Fleet& fleet) override {
    const auto status = srun_ ? srun_->wait(Deadline(0s)) : std::nullopt;
    if (status && *status != 0 && !fleet.anyone_greeted() && node_order.empty()) {
      throw Error("srun ended with status {} before any agent arrived", *status);
    }
    return !status;
  }

  bool underway(const Fleet& fleet) const override { return fleet.anyone_greeted(); }

  std::optional<std::string> queue_reason(const Fleet& fleet) const override {
    return fleet.anyone_greeted() ? std::nullopt : pending_job_and_reason();
  }

  std::string advice(const Fleet& fleet) const override {
    return "see srun's messages; " + StepLauncher::advice(fleet);
  }

  void end_step(Fleet& fleet) override {
    const bool all_leave = fleet.anyone_greeted() && !fleet.anyone_unreached();
    if (!srun_ || srun_->wait(Deadline(all_leave ? 10s : 500ms))) return;
    srun_->signal(SIGTERM);
    srun_->wait(Deadline(10s));
  }

 private:
  std::string_view what_nodes_need() const override { return "this program at the same path (or set --agent-path)"; }

  LaunchRequest request_;
  std::optional<Process> srun_;
};

}  // namespace

std::unique_ptr<Launcher> make_srun_launcher(const options::RunSettings& settings, LaunchRequest request) {
  return std::make_unique<SrunLauncher>(settings, std::move(request));
}

}  // namespace rdma_probe::coordinator
