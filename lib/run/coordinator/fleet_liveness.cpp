// The part of Fleet that tells a dead agent from a suspended job, and from a cancelled one.

#include <sys/signalfd.h>

#include <csignal>

#include "base/units.hpp"
#include "coordinator/fleet.hpp"

namespace rdma_probe::coordinator {
namespace {

constexpr Duration call_back_limit = 10s;
// Slurm stops a job 2 s after its warning. An agent that still talks after this long was only warned.
constexpr Duration longest_warning = 5s;
constexpr Duration longest_suspension = 7 * 24h;
// An agent says something at least every 2 s.
constexpr Duration general_silence = 3s;
constexpr Duration longest_general_silence = 10min;

}  // namespace

void Fleet::lose_member(Member& member, std::string_view why) {
  disconnect(member.connection);
  if (!verdict_) set_absence(member, {"agent-lost", fmt::format("its agent {}; see the node's logs", why)});
}

void Fleet::lose(std::uint32_t node, std::string_view why) { lose_member(*by_number_[node], why); }

void Fleet::note_ended_task(Member& member) {
  member.task_ended = true;
  if (verdict_) return;
  if (!ended_task_) ended_task_ = member.name;
  set_absence(member, {"agent-lost", "its task was cancelled or killed"});
}

void Fleet::closed(SocketServer::ConnectionId connection, std::string_view why) {
  const Caller caller = callers_.at(connection);
  if (caller.role == protocol::Role::held && verdict_) return take_goodbye(connection, true);
  disconnect(connection);
  if (caller.role != protocol::Role::agent) {
    awaited_.erase(caller.member);
    note_ended_task(*caller.member);
  } else if (tasks_call_back_ && !caller.member->task_ended) {
    awaited_[caller.member] = {clock_.now(), std::string(why)};
  } else {
    lose_member(*caller.member, why);
  }
}

void Fleet::note_sign_of_life(Member& member, protocol::FrameType type) {
  member.heard_at = clock_.now();
  anyone_heard_at_ = Clock::now();
  if (type == protocol::FrameType::resumed) ++member.resumptions;
  if (type == protocol::FrameType::suspending) {
    suspended_since_[&member] = anyone_heard_at_;
  } else if (const auto found = suspended_since_.find(&member); found != suspended_since_.end()) {
    const bool runs = type == protocol::FrameType::resumed || anyone_heard_at_ - found->second > longest_warning;
    if (runs) suspended_since_.erase(found);
  }
}

void Fleet::watch_signals() {
  std::signal(SIGPIPE, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGCONT}) sigaddset(&signals, number);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  signals_.reset(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
  socket_server_.watch(signals_.get(), [this] {
    for (signalfd_siginfo signal{}; read(signals_.get(), &signal, sizeof signal) > 0;)
      signal.ssi_signo == SIGCONT ? void(++own_resumptions_) : interrupt();
    return true;
  });
}

bool Fleet::is_paused() const {
  const Clock::time_point now = Clock::now();
  if (!suspended_since_.empty()) return now - suspended_since_.begin()->second < longest_suspension;
  // SIGSTOP comes with no warning. If it had hit only the agents, their tasks would call.
  const Duration silence = now - anyone_heard_at_;
  return tasks_call_back_ && agent_count_ > 0 && silence > general_silence && silence < longest_general_silence;
}

void Fleet::keep_alive() {
  const bool beats = next_heartbeat_.expired();
  if (beats) next_heartbeat_ = Deadline(15s);
  std::vector<Member*> frozen;
  for (const auto& [connection, caller] : callers_) {
    if (beats)
      socket_server_.send(connection, protocol::FrameType::heartbeat, 0,
                          caller.role == protocol::Role::held ? "\n" : "");
    if (caller.role == protocol::Role::agent && clock_.now() - caller.member->heard_at > silence_limit_)
      frozen.push_back(caller.member);
  }
  for (Member* member : frozen) lose_member(*member, fmt::format("was silent for {}", format_duration(silence_limit_)));
  std::erase_if(awaited_, [this](const auto& awaited) {
    const bool is_late = clock_.now() - awaited.second.since > call_back_limit;
    if (is_late) note_ended_task(*awaited.first);
    return is_late;
  });
}

void Fleet::turn(Duration limit) {
  socket_server_.turn(next_liveness_check_.within(limit));
  clock_.advance(is_paused());
  if (!next_liveness_check_.expired()) return;
  next_liveness_check_ = Deadline(500ms);
  keep_alive();
}

void Fleet::turn_while(const std::function<bool()>& condition, Duration limit) {
  for (const Duration end = run_time() + limit; condition() && run_time() < end;) turn(100ms);
}

}  // namespace rdma_probe::coordinator
