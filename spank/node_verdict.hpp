#pragma once

// How a task on a node comes by the verdict.

#include <array>
#include <atomic>
#include <csignal>

#include "base/descriptor.hpp"
#include "plugin.hpp"
#include "protocol/gate.hpp"
#include "protocol/handshake.hpp"

namespace rdma_probe::plugin {

// Those with which scancel, a time limit and the terminal ask a process to end.
inline constexpr std::array ending_signals{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

struct TaskGate {
  protocol::Gate gate;
  bool heard_verdict = false;                   // rather than having had to decide alone
  std::atomic<unsigned>* heartbeats = nullptr;  // tells the node's other tasks that this one is alive
  Descriptor held_task;                         // for the agent

  void obey(int stop_status) {
    gate.obey(stop_status);
    heard_verdict = true;
  }
  void send_heartbeat() const {
    if (heartbeats != nullptr) ++*heartbeats;
  }
};

// What slurmstepd notes before other plugins and the task's binding change what a task sees.
void remember_step_view(spank_t spank);
// Runs the node's agent. If that brings no verdict, the task asks for it itself. `task` may be left undecided.
void probe_for_verdict(spank_t spank, TaskGate& task);

// Whether another plugin has already moved the task.
bool is_in_container();

// Only a task that goes on through the later plugins gets into the job's container. So in the mode nccl the task forks.
// It goes on to become rdma-probe-rank, which starts the ranks there, and its child keeps the gate in its place.
struct HeldTask {
  bool is_the_task = false;  // else this is the child
  Descriptor for_agent;
  Descriptor gate;

  // In the child. It ends the task with this status, or without one lets it start the command.
  [[noreturn]] void release(std::optional<int> status) const;
};
// Absent where the task cannot be held, and the ranks must run on the host.
std::optional<HeldTask> hold_task(spank_t spank, bool command_follows) noexcept;

struct VerdictCall {
  protocol::Role role;
  bool coordinator_was_there = false;
  int answer_limit_s = protocol::coordinator_silence_limit_s;
};
// Waits for the verdict on a connection of the task's own. `task` may be left undecided.
void call_for_verdict(spank_t spank, TaskGate& task, VerdictCall call);
// Connects and hangs up at once, which the coordinator takes for the task's end.
void report_cancellation(spank_t spank);

// A line on the task's standard error.
void tell_user(spank_t spank, std::string_view message);

}  // namespace rdma_probe::plugin
