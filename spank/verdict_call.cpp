// A task whose agent brought no verdict asks the coordinator for it.

#include <poll.h>

#include <thread>

#include "node_verdict.hpp"
#include "options/spelling.hpp"
#include "protocol/dial.hpp"
#include "protocol/frame.hpp"

namespace rdma_probe::plugin {
namespace {

Descriptor dial(spank_t spank, protocol::Role role) {
  return protocol::dial_coordinator([&](const char* name) { return task_variable(spank, name); }, role);
}

void say_goodbye(const Descriptor& socket, bool heard_verdict) {
  std::string frame;
  protocol::append_frame(frame, protocol::FrameType::goodbye, 0, encode(heard_verdict));
  send(socket.get(), frame.data(), frame.size(), MSG_NOSIGNAL);
}

// Absent if the connection closes first. Throws if the coordinator falls silent.
std::optional<int> read_verdict(const Descriptor& socket, const TaskGate& task, int answer_limit_s) {
  std::string inbox;
  bool greeted = false;
  for (int silent_s = 0;; task.send_heartbeat()) {
    if (!wait_for(socket.get(), POLLIN, Deadline(1s))) {
      if (++silent_s < (greeted ? protocol::coordinator_silence_limit_s : answer_limit_s)) continue;
      say_goodbye(socket, false);
      throw Error("the coordinator did not answer for {} s", silent_s);
    }
    silent_s = 0;
    if (read_some(socket.get(), inbox) == ReadStatus::closed) return std::nullopt;
    std::string_view bytes = inbox;
    greeted = greeted || protocol::take_coordinator_greeting(bytes);
    while (const auto frame = greeted ? protocol::take_frame(bytes) : std::nullopt) {
      if (frame->type == protocol::FrameType::verdict) return decode<int>(frame->payload);
    }
    inbox.erase(0, inbox.size() - bytes.size());
  }
}

}  // namespace

void tell_user(spank_t spank, std::string_view message) {
  const std::string line = fmt::format("rdma-probe: {}: {}\n", task_variable(spank, "SLURMD_NODENAME").value_or(""),
                                       printable(options::spell_options(message, options::Spelling::srun)));
  write_all(STDERR_FILENO, line, Deadline(5s));
}

void call_for_verdict(spank_t spank, TaskGate& task, VerdictCall call) {
  constexpr int most_calls = 3;
  for (int made = 0; made < most_calls; ++made) {
    Descriptor socket;
    try {
      socket = dial(spank, call.role);
    } catch (const protocol::DialRefused&) {
      if (!call.coordinator_was_there) throw;
      // srun keeps the port open for as long as it runs, even if the coordinator dies.
      return task.gate.take(protocol::GateEvent::cancelled);
    } catch (const Error&) {
      // An srun that is ending at this moment resets the call. The next one is then refused.
      if (!call.coordinator_was_there || made > 0) throw;
    }
    if (const auto stop_status = socket ? read_verdict(socket, task, call.answer_limit_s) : std::nullopt) {
      task.obey(*stop_status);
      return say_goodbye(socket, true);
    }
    call.coordinator_was_there = true;
    std::this_thread::sleep_for(1s);
  }
  throw Error("the coordinator keeps closing the connection");
}

void report_cancellation(spank_t spank) { dial(spank, protocol::Role::task); }

}  // namespace rdma_probe::plugin
