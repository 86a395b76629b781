#pragma once

// How a task on a node comes by the verdict.

#include <array>
#include <atomic>
#include <csignal>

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
