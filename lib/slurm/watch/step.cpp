#include "watch/step.hpp"

#include <pwd.h>
#include <sys/resource.h>

#include <csignal>

#include "base/hostlist.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "client/job_owner.hpp"
#include "coordinator/coordinator.hpp"
#include "watch/checks.hpp"
#include "watch/nccl_inquiry.hpp"

namespace rdma_probe::watch {
namespace {

// It begins the line by which a task that cannot start is reported.
constexpr std::string_view failure_mark = "rdma-probe-watch failed on ";

// Inside a job these describe its tasks, and carry its plugins' options, --rdma-probe among them.
bool would_affect_step(const std::string& entry) {
  for (const char* needed : {"SLURM_CONF=", "SLURM_CONF_SERVER=", "SLURM_SACK_"}) {
    if (entry.starts_with(needed)) return false;
  }
  return entry.starts_with("SLURM_") || entry.starts_with("SRUN_") || entry.starts_with("_SLURM_");
}

// Slurm lets only a job's owner start a step in it. The owner can read that step's environment, and could type on the
// terminal of its srun, so root passes on neither.
Process start_as_owner(ProcessSpec spec, uid_t owner) {
  if (owner == geteuid()) return Process(spec);
  const passwd* entry = getpwuid(owner);
  if (entry == nullptr) throw Error("the job's owner, user {}, has no account on this host; use a login node", owner);
  const slurm::JobOwner account{entry->pw_name, owner, entry->pw_gid};
  std::erase_if(*spec.environment, [](const std::string& variable) {
    return std::ranges::none_of(
        std::array{"PATH=", "LD_LIBRARY_PATH=", "SLURM_", protocol::port_variable, protocol::token_variable},
        [&](std::string_view start) { return variable.starts_with(start); });
  });
  spec.argv.insert(spec.argv.begin(), "setsid");
  spec.own_process_group = false;
  const slurm::ActingAs acting(account);
  return Process(spec);
}

options::RunSettings run_settings_for(const StepSettings& settings) {
  options::RunSettings run = settings_for_checks();
  run.policy = settings.policy;
  run.plan.devices = split(settings.devices, ",");
  run.agent.tcp_only = settings.passive;  // so that no RDMA device is opened
  run.agent.bench.link.ports = coordinator::srun_port_range(true);
  return run;
}

ProcessSpec srun_command(const RunningJob& job, const std::vector<std::string>& nodes, const StepSettings& settings) {
  // The shell reports a task that cannot start, and ends with 0, since the job's derived exit code takes in every step.
  const std::string script =
      fmt::format(R"sh(set -f; said=$("$@" 2>&1) || echo {}$SLURMD_NODENAME $1 ended with status $? "("$said");" )sh"
                  "install it there, or set --agent-path",
                  failure_mark);
  ProcessSpec spec{
      .argv = {"srun", "--jobid=" + job.number, "--job-name=rdma-probe-watch", "--nodelist=" + fold_hostlist(nodes),
               fmt::format("--nodes={}", nodes.size()), fmt::format("--ntasks={}", nodes.size()), "--ntasks-per-node=1",
               // The step takes nothing from the job's own, and neither waits for them nor holds them up.
               "--overlap", "--mem=0", "--gres=none", "--cpu-bind=none", "--mpi=none", "--chdir=/",
               // One node's end must not end the others.
               "--no-kill", "--kill-on-bad-exit=0", "--wait=0", "/bin/sh", "-c", script, "sh",
               settings.agent_path.string(), "watch-node"},
      .environment = environment_with({}),
      .own_process_group = true};
  if (!settings.devices.empty()) spec.argv.insert(spec.argv.end(), {"--dev", settings.devices});
  std::erase_if(*spec.environment, would_affect_step);
  return spec;
}

// One srun, whose tasks call the fleet as a run's agents do. They end when their connection does, so none is left
// behind, however this process ends.
class Step {
 public:
  Step(const RunningJob& job, const std::vector<std::string>& nodes, const StepSettings& settings)
      : settings_(settings), run_settings_(run_settings_for(settings)) {
    fleet_.watch_signals();
    fleet_.expect(nodes);
    ProcessSpec spec = srun_command(job, nodes, settings);
    spec.environment->push_back(
        fmt::format("{}={}", protocol::port_variable, local_port(fleet_.listen(run_settings_.agent.bench.link.ports))));
    spec.environment->push_back(fmt::format("{}={}", protocol::token_variable, token_));
    Descriptor theirs;
    std::tie(output_, theirs) = make_socket_pair();
    spec.descriptors = {{theirs.get(), STDOUT_FILENO}, {theirs.get(), STDERR_FILENO}};
    srun_.emplace(start_as_owner(std::move(spec), job.owner));
    fleet_.socket_server().watch(output_.get(), [this] { return read_output(); });
  }

  // srun waits for a node that is missing.
  ~Step() {
    fleet_.announce(0);
    if (srun_->wait(Deadline(complete_ ? 5s : 0s))) return;
    srun_->signal(SIGTERM);
    srun_->wait(Deadline(2s));
  }

  // Gives the nodes that are ready, and adds the others to the sample's absent ones.
  std::vector<std::string> gather(JobSample& sample) {
    fleet_.turn_while([this] { return !fleet_.complete() && !fleet_.interrupted() && !ended_; }, settings_.timeout);
    if (fleet_.interrupted()) throw Error("interrupted before every node had started");
    complete_ = fleet_.complete();
    nodes_ = fleet_.number_nodes({}, {"no-agent", reason_for_silence()});
    std::vector<std::string> ready;
    for (const Inventory& node : nodes_) {
      if (node.absence) sample.absent_nodes.push_back({node.name, node.absence->reason});
      if (!node.absence) ready.push_back(node.name);
    }
    return ready;
  }

  bool complete() const { return complete_; }

  void watch(JobSample& sample) {
    Orders orders(fleet_, [this] { return ended_; });
    NcclInquiry inquiry(orders);
    Duration interval = settings_.interval;
    std::vector<std::uint32_t> nodes;
    for (std::uint32_t node = 0; node < nodes_.size(); ++node) {
      if (!nodes_[node].absence) nodes.push_back(node);
    }
    const auto order_all = [&](OrderKind kind) {
      auto answers = orders.carry_out(nodes, {kind}, settings_.timeout);
      std::erase_if(nodes, [&](std::uint32_t node) { return !keeps_node(node, answers, sample); });
      return answers;
    };
    for (const auto& [node, answer] : order_all(OrderKind::prepare)) {
      interval = std::max(interval, from_seconds(answer.shortest_interval_s));
      if (answer.has_status_port) inquiry.add_node(node);
    }
    order_all(OrderKind::start);
    const Clock::time_point began = Clock::now();
    const auto wait_until = [&](Clock::time_point end) {
      const auto any_left = [&] {
        return std::ranges::any_of(nodes, [&](auto node) { return !fleet_.absence(node); });
      };
      while (Clock::now() < end && !fleet_.interrupted() && !ended_ && any_left()) fleet_.turn(end - Clock::now());
    };
    wait_until(began + interval - standstill);
    if (!fleet_.interrupted()) inquiry.begin();
    wait_until(began + interval);
    sample.interval_s = to_seconds(std::min(Clock::now() - began, interval));
    if (interval > settings_.interval)
      fmt::print(stderr, "rdma-probe: watched for {}, since some cards count too seldom for less\n",
                 format_duration(interval));
    Answers answers = order_all(OrderKind::finish);
    for (const std::uint32_t node : nodes) sample.nodes.push_back({nodes_[node].name, std::move(answers[node].nics)});
    sample.nccl = inquiry.finish();
    if (!settings_.passive && !fleet_.interrupted() && !ended_) check_nics(orders, nodes_, run_settings_, sample);
  }

 private:
  bool keeps_node(std::uint32_t node, const Answers& answers, JobSample& sample) {
    const auto answer = answers.find(node);
    if (answer != answers.end() && !answer->second.error) return true;
    const Absence silence = fleet_.absence(node).value_or(Absence{"", reason_for_silence()});
    sample.absent_nodes.push_back(
        {nodes_[node].name, answer != answers.end() ? answer->second.error.value_or("") : silence.reason});
    complete_ = complete_ && answer != answers.end();
    return false;
  }

  // False at its end. Any other output, such as that of a site's task prolog, is passed over.
  bool read_output() {
    constexpr std::size_t longest_line_bytes = 4096;
    ended_ = read_some(output_.get(), unread_) == ReadStatus::closed;
    for (std::size_t end = 0; (end = unread_.find('\n')) != std::string::npos; unread_.erase(0, end + 1)) {
      const std::string line = printable(unread_.substr(0, end));
      const std::size_t mark = line.find(failure_mark);
      const std::string failure = mark != std::string::npos ? line.substr(mark + failure_mark.size()) : "";
      const std::size_t space = failure.find(' ');
      if (space != std::string::npos && nodes_.empty())
        fleet_.give_up_on(failure.substr(0, space), {"agent-failed", failure.substr(space + 1)});
      if (complaints_.size() < 2 && (line.starts_with("srun:") || line.starts_with("rdma-probe:")))
        complaints_.push_back(line.substr(0, 300));
    }
    if (unread_.size() > longest_line_bytes) unread_.clear();
    return !ended_;
  }

  std::string reason_for_silence() const {
    const std::string remark = complaints_.empty() ? "" : fmt::format(" ({})", join(complaints_, "; "));
    if (ended_) return "the step ended without an answer" + remark;
    return fmt::format("no answer within {}{}; see `sinfo -R`, or raise --timeout", format_duration(settings_.timeout),
                       remark);
  }

  const StepSettings& settings_;
  options::RunSettings run_settings_;
  std::string token_ = random_hex(16);
  Descriptor output_;
  coordinator::Fleet fleet_{token_, run_settings_.agent};
  std::optional<Process> srun_;
  std::vector<Inventory> nodes_;
  std::string unread_;
  std::vector<std::string> complaints_;
  bool ended_ = false;
  bool complete_ = false;
};

}  // namespace

JobSample sample_job(const RunningJob& job, const StepSettings& settings) {
  raise_soft_limit(RLIMIT_NOFILE);
  JobSample sample{.job = job.id};
  std::vector<std::string> nodes = job.nodes;
  // Slurm holds up or aborts a whole step for one node that it cannot reach, so a second step leaves such nodes out.
  for (int steps_left = 2; steps_left > 0 && !nodes.empty(); --steps_left) {
    Step step(job, nodes, settings);
    nodes = step.gather(sample);
    if (!step.complete()) continue;
    step.watch(sample);
    nodes.clear();
  }
  for (const std::string& node : nodes)
    sample.absent_nodes.push_back({node, "other nodes kept its step from starting"});
  if (!sample.nodes.empty()) return sample;
  find_running_job(job.id);  // throws if the job has ended meanwhile
  const AbsentNode first = sample.absent_nodes.empty() ? AbsentNode{"it", "no nodes"} : sample.absent_nodes.front();
  throw Error("no node of job {} could be watched; {}: {}", job.id, first.node, first.reason);
}

}  // namespace rdma_probe::watch
