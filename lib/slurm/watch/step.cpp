#include "watch/step.hpp"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include <array>
#include <csignal>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/hostlist.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "site/slurm_commands.hpp"
#include "watch/node_lines.hpp"

namespace rdma_probe::watch {
namespace {

// Inside a job these describe its tasks, and carry its plugins' options, --rdma-probe among them.
bool would_affect_step(const std::string& entry) {
  for (const char* needed : {"SLURM_CONF=", "SLURM_CONF_SERVER=", "SLURM_SACK_"}) {
    if (entry.starts_with(needed)) return false;
  }
  return entry.starts_with("SLURM_") || entry.starts_with("SRUN_") || entry.starts_with("_SLURM_");
}

ProcessSpec srun_command(const RunningJob& job, const std::vector<std::string>& nodes, const StepSettings& settings) {
  // The shell reports a task that cannot start, and ends with 0, since the job's derived exit code takes in every step.
  const std::string script = fmt::format(
      R"("$@" || echo "{} $SLURMD_NODENAME failed $1 ended with status $?; install it there, or set --agent-path")",
      line_mark);
  ProcessSpec spec{
      .argv = {"srun", "--jobid=" + job.number, "--job-name=rdma-probe-watch", "--nodelist=" + fold_hostlist(nodes),
               fmt::format("--nodes={}", nodes.size()), fmt::format("--ntasks={}", nodes.size()), "--ntasks-per-node=1",
               // The step takes nothing from the job's own, and neither waits for them nor holds them up.
               "--overlap", "--mem=0", "--gres=none", "--cpu-bind=none", "--mpi=none", "--chdir=/",
               // One node's end must not end the others.
               "--no-kill", "--kill-on-bad-exit=0", "--wait=0", "/bin/sh", "-c", script, "sh",
               settings.agent_path.string(), "watch-node", "--timeout",
               fmt::format("{}ms", (settings.timeout + 10s) / 1ms)},
      .environment = environment_with({}),
      .own_process_group = true};
  if (!settings.devices.empty()) spec.argv.insert(spec.argv.end(), {"--dev", settings.devices});
  std::erase_if(*spec.environment, would_affect_step);
  return spec;
}

Descriptor catch_interruptions() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM}) sigaddset(&signals, number);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  Descriptor events(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!events) throw_errno("cannot watch for signals");
  return events;
}

enum class WaitEnd : std::uint8_t { done, deadline, interrupted, srun_ended };

// One srun. Its tasks end when their input does, so none is left behind, however this process ends.
class Step {
 public:
  Step(ProcessSpec spec, Answers& answers, const Descriptor& interruptions)
      : answers_(answers), interruptions_(interruptions) {
    std::array<Descriptor, 3> theirs;
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
      std::tie(streams_.at(stream), theirs.at(stream)) = make_socket_pair();
      spec.descriptors.emplace_back(theirs.at(stream).get(), stream);
    }
    srun_.emplace(spec);
  }

  // srun passes on no input while a node is missing, and then waits for it.
  void end(bool all_answered) {
    end_input();
    if (srun_->wait(Deadline(all_answered ? 5s : 0s))) return;
    srun_->signal(SIGTERM);
    srun_->wait(Deadline(2s));
  }

  void start_interval(Duration interval) {
    const std::string line = fmt::format("{}\n", interval / 1ms);
    send(streams_[STDIN_FILENO].get(), line.data(), line.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  }
  void end_input() { streams_[STDIN_FILENO].reset(); }

  WaitEnd wait_while(NodeStage stage, Deadline deadline) {
    while (answers_.count(stage) > 0) {
      if (!streams_[STDOUT_FILENO] && !streams_[STDERR_FILENO]) return WaitEnd::srun_ended;
      if (deadline.expired()) return WaitEnd::deadline;
      std::array<pollfd, 3> watched{{{interruptions_.get(), POLLIN, 0},
                                     {streams_[STDOUT_FILENO].get(), POLLIN, 0},
                                     {streams_[STDERR_FILENO].get(), POLLIN, 0}}};
      poll(watched.data(), watched.size(), deadline.remaining_ms());
      if (signalfd_siginfo signal{}; read(interruptions_.get(), &signal, sizeof signal) > 0)
        return WaitEnd::interrupted;
      if (watched[STDOUT_FILENO].revents != 0) answers_.take(read_stream(STDOUT_FILENO));
      if (watched[STDERR_FILENO].revents != 0) keep_error_output(read_stream(STDERR_FILENO));
    }
    return WaitEnd::done;
  }

  // The first lines of srun's standard error in brackets, to end a message with. Empty if it wrote none.
  std::string error_remark() const {
    std::vector<std::string> lines = split(error_output_, "\n");
    lines.resize(std::min<std::size_t>(lines.size(), 2));
    return lines.empty() ? "" : fmt::format(" ({})", join(lines, "; "));
  }

 private:
  std::string read_stream(int stream) {
    std::string bytes;
    if (read_some(streams_.at(stream).get(), bytes) == ReadStatus::closed) streams_.at(stream).reset();
    return bytes;
  }

  void keep_error_output(const std::string& text) {
    constexpr std::size_t most_bytes = 300;
    error_output_ += text.substr(0, most_bytes - error_output_.size());
  }

  Answers& answers_;
  const Descriptor& interruptions_;
  std::array<Descriptor, 3> streams_;
  std::optional<Process> srun_;
  std::string error_output_;
};

std::string reason_for_silence(WaitEnd end, const Step& step, Duration timeout) {
  if (end == WaitEnd::interrupted) return "the watch was interrupted";
  if (end == WaitEnd::srun_ended) return "the step ended without an answer" + step.error_remark();
  return fmt::format("no answer within {}{}; see `sinfo -R`, or raise --timeout", format_duration(timeout),
                     step.error_remark());
}

// Returns the length of the interval.
Duration sample_ready_nodes(Step& step, Answers& answers, const StepSettings& settings) {
  Duration interval = std::max(settings.interval, answers.shortest_interval());
  if (interval > settings.interval)
    site::tell(fmt::format("watching for {}, since some cards count too seldom for less", format_duration(interval)));
  const Clock::time_point began = Clock::now();
  step.start_interval(interval);
  WaitEnd end = step.wait_while(NodeStage::ready, Deadline(interval + settings.timeout));
  if (end == WaitEnd::interrupted && Clock::now() < began + interval) {
    interval = Clock::now() - began;
    step.end_input();
    end = step.wait_while(NodeStage::ready, Deadline(settings.timeout));
  }
  answers.fail(NodeStage::ready, reason_for_silence(end, step, settings.timeout));
  step.end(end == WaitEnd::done);
  return interval;
}

}  // namespace

JobSample sample_job(const RunningJob& job, const StepSettings& settings) {
  constexpr int most_steps = 2;
  const Descriptor interruptions = catch_interruptions();
  Answers answers(job.nodes);
  JobSample sample{.job = job.id};
  // Slurm holds up or aborts a whole step for one node that it cannot reach, so a second step leaves such nodes out.
  for (int steps = 1; answers.count(NodeStage::silent) > 0; ++steps) {
    Step step(srun_command(job, answers.nodes_at(NodeStage::silent), settings), answers, interruptions);
    const WaitEnd end = step.wait_while(NodeStage::silent, Deadline(settings.timeout));
    if (end == WaitEnd::done) {
      sample.interval_s = to_seconds(sample_ready_nodes(step, answers, settings));
      break;
    }
    answers.fail(NodeStage::silent, reason_for_silence(end, step, settings.timeout));
    step.end(false);
    if (end == WaitEnd::interrupted) throw Error("interrupted before every node had started");
    if (steps < most_steps) {
      answers.restart();
    } else {
      answers.fail(NodeStage::ready, "other nodes kept its step from starting");
    }
  }
  answers.finish(sample);
  if (!sample.nodes.empty()) return sample;
  find_running_job(job.id);  // throws if the job has ended meanwhile
  const AbsentNode first = sample.absent_nodes.empty() ? AbsentNode{"it", "no nodes"} : sample.absent_nodes.front();
  throw Error("no node of job {} could be watched; {}: {}", job.id, first.node, first.reason);
}

}  // namespace rdma_probe::watch
