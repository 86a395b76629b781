// On a node: the step's first task runs the agent, and every task waits for the verdict before its command starts.

#include <linux/futex.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <array>
#include <atomic>
#include <csignal>

#include "base/process.hpp"
#include "plugin.hpp"
#include "protocol/dial.hpp"

namespace rdma_probe::plugin {
namespace {

// Counted in waits of a second rather than by the clock, so that a suspended job does not time out.
constexpr int agent_silence_limit_s = 20;
constexpr int leader_silence_limit_s = 60;
constexpr int no_status_yet = -1;

// Shared by the node's tasks, which are forks of one slurmstepd.
struct Gate {
  std::atomic<int> status = no_status_yet;
  std::atomic<unsigned> leader_pulse = 0;
  int fallback_status = 0;
  bool command_follows = true;
};

// Lets scancel and Ctrl-C end a task that is still a fork of slurmstepd, as they would end its command.
class Cancellable {
 public:
  Cancellable() {
    // proctrack/linuxproc passes no signal to a process named slurmstepd.
    prctl(PR_SET_NAME, "rdma-probe-gate");
    // From Slurm 24.11 the daemon's own handlers are still in place here.
    const struct sigaction by_default {};
    sigset_t ending;
    sigemptyset(&ending);
    for (std::size_t i = 0; i < ending_signals.size(); ++i) {
      sigaction(ending_signals[i], &by_default, &actions_[i]);
      sigaddset(&ending, ending_signals[i]);
    }
    sigprocmask(SIG_UNBLOCK, &ending, &mask_);
  }
  Cancellable(const Cancellable&) = delete;
  Cancellable& operator=(const Cancellable&) = delete;
  ~Cancellable() {
    sigprocmask(SIG_SETMASK, &mask_, nullptr);
    for (std::size_t i = 0; i < ending_signals.size(); ++i) sigaction(ending_signals[i], &actions_[i], nullptr);
  }

 private:
  static constexpr std::array ending_signals{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
  std::array<struct sigaction, ending_signals.size()> actions_{};
  sigset_t mask_{};
};

Gate* gate = nullptr;
ino_t host_mount_namespace = 0;

ino_t mount_namespace() {
  struct stat status {};
  return stat("/proc/self/ns/mnt", &status) == 0 ? status.st_ino : 0;
}

void tell_user(spank_t spank, std::string_view message) {
  const std::string line = fmt::format("rdma-probe: {}: untested: {}\n",
                                       task_variable(spank, "SLURMD_NODENAME").value_or(""), printable(message));
  write_all(STDERR_FILENO, line, Deadline(5s));
}

// So that the coordinator need not wait for this node.
void excuse_node(spank_t spank, protocol::Role role) {
  protocol::dial_coordinator([&](const char* name) { return task_variable(spank, name); }, role);
}

std::vector<std::string> agent_environment(spank_t spank) {
  std::vector<std::string> environment = task_environment(spank);
  char* cores = nullptr;
  if (spank_get_item(spank, S_STEP_ALLOC_CORES, &cores) == ESPANK_SUCCESS && cores != nullptr) {
    environment.insert(environment.begin(), fmt::format("{}={}", protocol::cores_variable, cores));
  }
  return environment;
}

// An srun inside the command must not probe, and the command has no use for the token. Newer Slurm releases also
// leave a variable for each option.
void remove_probe_variables(spank_t spank) {
  for (const std::string& entry : task_environment(spank)) {
    const std::string name = entry.substr(0, entry.find('='));
    if (name.starts_with("SLURM_RDMA_PROBE_") || name.find("_SLURM_SPANK_OPTION_rdma_probe_") != std::string::npos) {
      spank_unsetenv(spank, name.c_str());
    }
  }
}

struct AgentEnd {
  std::optional<int> verdict;
  std::optional<int> exit_status;  // absent if it froze
};

AgentEnd run_agent_process(spank_t spank, protocol::Role role) {
  auto [ours, theirs] = make_socket_pair();
  ProcessSpec spec{.argv = {program_path().string(), "agent", "--plugin"},
                   .environment = agent_environment(spank),
                   .descriptors = {{theirs.get(), protocol::plugin_socket}}};
  if (role == protocol::Role::verdict) spec.argv.emplace_back("--verdict-only");
  Process agent(spec);
  theirs.reset();
  AgentEnd end;
  for (int silent_s = 0; !end.verdict; ++gate->leader_pulse) {
    if (!wait_for(ours.get(), POLLIN, Deadline(1s))) {
      if (++silent_s > agent_silence_limit_s) return end;
      continue;
    }
    silent_s = 0;
    std::string said;
    if (read_some(ours.get(), said) == ReadStatus::closed) break;
    if (!said.empty() && said.back() != protocol::agent_alive) end.verdict = said.back() - '0';
  }
  // Its memory, on the GPU too, should be free before the command starts.
  end.exit_status = agent.wait(Deadline(10s));
  return end;
}

std::optional<int> obtain_verdict(spank_t spank) {
  if (mount_namespace() != host_mount_namespace) {
    excuse_node(spank, protocol::Role::contained);
    return std::nullopt;
  }
  AgentEnd end;
  try {
    end = run_agent_process(spank, protocol::Role::agent);
  } catch (const Error& error) {
    tell_user(spank, error.what());
    end.exit_status = 127;
  }
  // An agent that ends as untested has said why.
  if (end.verdict || end.exit_status == static_cast<int>(ExitStatus::untested)) return end.verdict;
  if (!end.exit_status || *end.exit_status > 128) return run_agent_process(spank, protocol::Role::verdict).verdict;
  excuse_node(spank, protocol::Role::unstarted);
  return std::nullopt;
}

void lead(spank_t spank) {
  std::optional<int> verdict;
  std::string problem;
  try {
    verdict = obtain_verdict(spank);
  } catch (const std::exception& error) {
    problem = error.what();
  }
  gate->status = verdict.value_or(gate->fallback_status);
  syscall(SYS_futex, &gate->status, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
  if (!problem.empty()) tell_user(spank, problem);
}

int await_status() {
  unsigned pulse = 0;
  for (int silent_s = 0; silent_s <= leader_silence_limit_s; ++silent_s) {
    const timespec second{1, 0};
    syscall(SYS_futex, &gate->status, FUTEX_WAIT, no_status_yet, &second, nullptr, 0);
    if (gate->status != no_status_yet) return gate->status;
    if (const unsigned now = gate->leader_pulse; std::exchange(pulse, now) != now) silent_s = 0;
  }
  return gate->fallback_status;
}

}  // namespace

void prepare_gate(spank_t spank) {
  const auto terms = task_variable(spank, gate_variable);
  if (!terms || terms->size() != 3 || !is_srun_step(spank)) return;
  void* shared = mmap(nullptr, sizeof(Gate), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) throw_errno("cannot map a page for the step's tasks");
  gate = new (shared) Gate{.fallback_status = terms->front() == '0' ? 0 : static_cast<int>(ExitStatus::untested),
                           .command_follows = terms->back() != '0'};
}

void remember_mount_namespace() {
  if (gate != nullptr) host_mount_namespace = mount_namespace();
}

void pass_gate(spank_t spank) {
  if (!task_variable(spank, gate_variable)) return;
  if (gate != nullptr) {
    const Cancellable while_waiting;
    int local_task = 0;
    spank_get_item(spank, S_TASK_ID, &local_task);
    if (local_task == 0) lead(spank);
    if (const int status = await_status(); status != 0 || !gate->command_follows) _exit(status);
  }
  remove_probe_variables(spank);
}

}  // namespace rdma_probe::plugin
