// The step's first task on a node runs the agent, and watches it.

#include <poll.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <thread>

#include "base/descriptor.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "node_verdict.hpp"

namespace rdma_probe::plugin {
namespace {

// Counted in waits of a second rather than by the clock, so that a suspended job does not time out.
constexpr int agent_silence_limit_s = 20;
constexpr std::array gpu_variables{"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"};

using FileIdentity = std::optional<std::pair<dev_t, ino_t>>;

struct StepView {
  Path program;
  FileIdentity program_file;
  FileIdentity root_folder;
  std::vector<std::string> gpu_entries;  // NAME=VALUE
};

// Set in slurmstepd, and inherited by its tasks.
std::optional<StepView> step_view;

FileIdentity identity_of(const Path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return std::pair(status.st_dev, status.st_ino);
}

// The agent works for the whole step, so it gets the step's cores and GPUs rather than this task's.
std::vector<std::string> agent_environment(spank_t spank, const StepView& step) {
  std::vector<std::string> environment = task_environment(spank);
  std::vector<std::string> own = step.gpu_entries;
  char* cores = nullptr;
  if (spank_get_item(spank, S_STEP_ALLOC_CORES, &cores) == ESPANK_SUCCESS && cores != nullptr)
    own.push_back(fmt::format("{}={}", protocol::cores_variable, cores));
  for (std::string& entry : own) {
    const std::string prefix = entry.substr(0, entry.find('=') + 1);
    std::erase_if(environment, [&](const std::string& other) { return other.starts_with(prefix); });
    environment.push_back(std::move(entry));
  }
  return environment;
}

struct AgentEnd {
  bool connected = false;
  std::optional<int> verdict;
  std::optional<int> exit_status;  // absent if it froze

  bool died_of(int signal) const { return exit_status == 128 + signal; }
};

AgentEnd run_agent_process(spank_t spank, const StepView& step, TaskGate& task) {
  auto [ours, theirs] = make_socket_pair();
  ProcessSpec spec{.argv = {step.program.string(), "agent", "--plugin"},
                   .environment = agent_environment(spank, step),
                   .descriptors = {{theirs.get(), protocol::plugin_socket}}};
  const Descriptor held_task = std::move(task.held_task);
  if (held_task) {
    spec.argv.emplace_back("--held-task");
    spec.descriptors.emplace_back(held_task.get(), protocol::held_task_socket);
  }
  Process agent(spec);
  theirs.reset();
  AgentEnd end;
  std::string said;
  for (int silent_s = 0; !said.ends_with('\n'); task.send_heartbeat()) {
    if (!wait_for(ours.get(), POLLIN, Deadline(1s))) {
      if (++silent_s > agent_silence_limit_s) return end;
      continue;
    }
    silent_s = 0;
    if (read_some(ours.get(), said) == ReadStatus::closed) break;
    std::erase(said, protocol::agent_alive);
    if (std::erase(said, protocol::agent_connected) > 0) end.connected = true;
  }
  if (said.ends_with('\n')) end.verdict = parse_number<int>(trim(said));
  // Its memory, on the GPU too, should be free before the command starts.
  end.exit_status = agent.wait(Deadline(end.verdict ? 10s : 2s));
  return end;
}

void replace_agent(spank_t spank, TaskGate& task, const AgentEnd& end) {
  if (std::any_of(ending_signals.begin(), ending_signals.end(), [&](int signal) { return end.died_of(signal); })) {
    task.gate.take(protocol::GateEvent::cancelled);
    return report_cancellation(spank);
  }
  // An agent that ends as untested has said why, and has already waited for the coordinator.
  if (end.exit_status == static_cast<int>(ExitStatus::untested)) {
    constexpr int answer_limit_s = 10;
    if (end.connected) call_for_verdict(spank, task, {protocol::Role::verdict, true, answer_limit_s});
    return;
  }
  // Slurm kills a step one process at a time, and this one may be next.
  if (end.died_of(SIGKILL)) std::this_thread::sleep_for(1s);
  const bool ran = end.connected || !end.exit_status || *end.exit_status > 128;
  call_for_verdict(spank, task, {ran ? protocol::Role::verdict : protocol::Role::unstarted, end.connected});
}

}  // namespace

void remember_step_view(spank_t spank) {
  StepView view{.program = program_path(), .root_folder = identity_of("/")};
  view.program_file = identity_of(view.program);
  for (const char* name : gpu_variables) {
    // Where a cgroup hides the other tasks' GPUs, the driver still takes the leading numbers, but no hidden UUID.
    const auto list = task_variable(spank, name);
    if (list && list->find_first_not_of("0123456789,") == std::string::npos)
      view.gpu_entries.push_back(fmt::format("{}={}", name, *list));
  }
  step_view = std::move(view);
}

// A mount namespace of the task's own is no obstacle by itself: a private /tmp needs one too.
bool is_in_container() {
  return step_view &&
         (identity_of(step_view->program) != step_view->program_file || identity_of("/") != step_view->root_folder);
}

void probe_for_verdict(spank_t spank, TaskGate& task) {
  if (!step_view) remember_step_view(spank);
  const StepView step = step_view.value_or(StepView{});
  if (is_in_container()) return call_for_verdict(spank, task, {protocol::Role::contained});
  AgentEnd end;
  try {
    end = run_agent_process(spank, step, task);
  } catch (const Error& error) {
    tell_user(spank, fmt::format("untested: {}", error.what()));
    return call_for_verdict(spank, task, {protocol::Role::unstarted});
  }
  end.verdict ? task.obey(*end.verdict) : replace_agent(spank, task, end);
}

}  // namespace rdma_probe::plugin
