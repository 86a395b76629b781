// On a node: the step's first task runs the agent, and every task waits for the verdict before its command starts.

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <array>
#include <atomic>
#include <csignal>
#include <thread>
#include <utility>

#include "base/deadline.hpp"
#include "base/text.hpp"
#include "cancellable.hpp"
#include "node_verdict.hpp"

namespace rdma_probe::plugin {
namespace {

// Counted in waits of a second rather than by the clock, so that a suspended job does not time out.
constexpr int leader_silence_limit_s = 60;
constexpr int no_status_yet = -1;

// Shared by the node's tasks, which are forks of one slurmstepd. The first of them, the leader, writes it.
struct SharedPage {
  std::atomic<int> stop_status = no_status_yet;
  std::atomic<bool> heard_verdict = false;
  std::atomic<unsigned> leader_heartbeats = 0;
};

// What srun asked for.
struct Terms {
  protocol::GatePolicy policy;
  bool command_follows = true;
};

SharedPage* shared_page = nullptr;

// It allocates nothing, so that no failure can come before the policy is known.
std::optional<Terms> read_terms(spank_t spank) noexcept {
  std::array<char, 8> gate{};
  std::array<char, 8> status{};
  if (spank_getenv(spank, gate_variable, gate.data(), gate.size()) != ESPANK_SUCCESS || !is_srun_step(spank))
    return std::nullopt;
  spank_getenv(spank, fault_status_variable, status.data(), status.size());
  Terms terms{.command_follows = gate[2] != '0'};
  if (gate[0] != '0') terms.policy.on_fail = protocol::OnFail::strict;
  if (const int number = parse_number<int>(status.data()).value_or(0); number > 0) terms.policy.fault_status = number;
  return terms;
}

void tell_user_if_possible(spank_t spank, const char* prefix, const char* message) noexcept try {
  tell_user(spank, std::string(prefix) + message);
} catch (const std::exception& error) {
  slurm_debug("rdma-probe: %s", error.what());
}

// Leaves the gate decided, whatever goes wrong.
void decide(spank_t spank, const Terms& terms, bool is_leader, TaskGate& task) noexcept {
  try {
    const bool runs_agent = is_leader && !task_variable(spank, only_waits_variable);
    runs_agent ? probe_for_verdict(spank, task) : call_for_verdict(spank, task, {protocol::Role::task});
  } catch (const std::exception& error) {
    tell_user_if_possible(spank, "untested: ", error.what());
  }
  task.gate.take(protocol::GateEvent::untested);
  if (task.heard_verdict || !task.gate.is_open() || !terms.command_follows) return;
  // If a cancellation is why the verdict never came, its signal is on the way.
  std::this_thread::sleep_for(3s);
  tell_user_if_possible(spank, "warning: ", "starting the command although no verdict arrived");
}

void publish(const TaskGate& task) {
  shared_page->heard_verdict = task.heard_verdict;
  shared_page->stop_status = task.gate.stop_status();
  syscall(SYS_futex, &shared_page->stop_status, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

void follow_leader(TaskGate& task) {
  unsigned heartbeats = 0;
  for (int silent_s = 0; silent_s <= leader_silence_limit_s; ++silent_s) {
    const timespec second{1, 0};
    syscall(SYS_futex, &shared_page->stop_status, FUTEX_WAIT, no_status_yet, &second, nullptr, 0);
    if (const int status = shared_page->stop_status; status != no_status_yet) {
      task.heard_verdict = shared_page->heard_verdict;
      return task.gate.obey(status);
    }
    if (const unsigned now = shared_page->leader_heartbeats; std::exchange(heartbeats, now) != now) silent_s = 0;
  }
  // The leader was killed, so the step lacks a task.
  task.gate.take(protocol::GateEvent::cancelled);
}

// srun prints an error for every task that fails, and one is enough to give the step its status in Slurm's records.
int own_status(spank_t spank, int status, bool all_end_alike) {
  std::uint32_t global_task = 0;
  spank_get_item(spank, S_TASK_GLOBAL_ID, &global_task);
  return all_end_alike && global_task != 0 ? 0 : status;
}

void wait_at_gate(spank_t spank, const Terms& terms) noexcept {
  const Cancellable while_waiting;
  int local_task = 0;
  spank_get_item(spank, S_TASK_ID, &local_task);
  TaskGate task{protocol::Gate(terms.policy)};
  std::optional<HeldTask> held = local_task == 0 ? hold_task(spank, terms.command_follows) : std::nullopt;
  if (held && held->is_the_task) return;
  if (held) task.held_task = std::move(held->for_agent);
  if (shared_page == nullptr) {
    decide(spank, terms, local_task == 0, task);
  } else if (local_task == 0) {
    task.heartbeats = &shared_page->leader_heartbeats;
    decide(spank, terms, true, task);
    publish(task);
  } else {
    follow_leader(task);
  }
  std::optional<int> status;
  if (!task.gate.is_open() || !terms.command_follows)
    status = own_status(spank, task.gate.stop_status(), task.heard_verdict);
  if (held) held->release(status);
  if (status) _exit(*status);
}

}  // namespace

void prepare_gate(spank_t spank) {
  if (!read_terms(spank)) return;
  // Without the page, each task asks the coordinator for itself.
  void* page = mmap(nullptr, sizeof(SharedPage), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page != MAP_FAILED) shared_page = new (page) SharedPage;
  remember_step_view(spank);
}

void pass_gate(spank_t spank) {
  if (const auto terms = read_terms(spank)) wait_at_gate(spank, *terms);
  const std::optional<std::string> decided = task_variable(spank, decided_variable);
  if (decided && decided != "0") _exit(own_status(spank, parse_number<int>(*decided).value_or(1), true));
  if (decided || task_variable(spank, gate_variable)) remove_probe_variables(spank);
}

}  // namespace rdma_probe::plugin
