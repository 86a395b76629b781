// The coordinator is the plugin's child. They exchange lines on a socket:
//   to the plugin    PORT TOKEN ON-FAIL FAULT-STATUS         once the options are accepted
//   from the plugin  JOB STEP NODES TASKS STEPS [JOB-NODES]  at the launch; STEPS is 2 if the agents have their own
//   from the plugin  STATUS                                  when srun exits
//   to the plugin    STATUS                                  what srun must end with, unless the command ran

#include <sys/socket.h>

#include <array>
#include <csignal>
#include <cstring>

#include "base/hostlist.hpp"
#include "base/text.hpp"
#include "coordinator/step_launcher.hpp"

namespace rdma_probe::coordinator {
namespace {

void tell_plugin(const std::string& line) { send(protocol::plugin_socket, line.data(), line.size(), MSG_NOSIGNAL); }

// The message lies unread until srun exits, and keeps the port open for that long. So a task that has lost the
// coordinator can tell a crash of ours, where the policy applies, from the end of srun, which is a cancellation.
void leave_listener_with_srun(int listener) {
  char blank = ' ';
  iovec data{&blank, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof listener)> control{};
  msghdr message{.msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
  cmsghdr* rights = CMSG_FIRSTHDR(&message);
  rights->cmsg_len = CMSG_LEN(sizeof listener);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), &listener, sizeof listener);
  sendmsg(protocol::plugin_socket, &message, MSG_NOSIGNAL);
}

class PluginLauncher final : public StepLauncher {
 public:
  explicit PluginLauncher(const options::RunSettings& settings) : StepLauncher(settings), policy_(settings.gate) {}

  bool launch(Fleet& fleet, const std::string& token) override {
    const int listener = listen(fleet);
    fleet.expect_tasks_to_call_back();
    tell_plugin(fmt::format("{} {} {} {}\n", port_, token, name_of(policy_.on_fail), policy_.fault_status.value_or(0)));
    fleet.socket_server().watch(protocol::plugin_socket, [this, &fleet] {
      srun_ended_ = read_some(protocol::plugin_socket, from_plugin_) == ReadStatus::closed;
      if (srun_ended_ && !fleet.has_announced() && was_cancelled(fleet)) fleet.interrupt();
      return !srun_ended_;
    });
    // srun waits for its allocation meanwhile, under its own limits, and its end closes the socket.
    while (!from_plugin_.ends_with('\n') && !srun_ended_) fleet.turn(1s);
    const std::vector<std::string> step = split(from_plugin_.substr(0, from_plugin_.find('\n')), " ");
    if (step.size() < 5) return false;
    leave_listener_with_srun(listener);
    take_step(step, fleet);
    return true;
  }

  bool check_arrivals(Fleet& /*fleet*/) override { return !srun_ended_; }
  bool step_ended() const override { return srun_ended_; }

  void end_step(Fleet& fleet) override {
    const auto srun_runs = [this] { return !srun_ended_; };
    // A task that never heard the verdict would keep the step alive, or be running the command.
    fleet.turn_while([&] { return srun_runs() && fleet.anyone_unreached(); }, 2s);
    if (srun_runs() && fleet.anyone_unreached() && getppid() == srun_) kill(srun_, SIGTERM);
    // Without a command, srun has nothing to say about the tasks' end that the report should wait for.
    if (command_follows || fleet.anyone_unreached()) fleet.turn_while(srun_runs, 10s);
  }

  void leave(int status) override { tell_plugin(fmt::format("{}\n", status)); }

 private:
  std::string_view what_nodes_need() const override { return "the plugin"; }

  // Tasks that never reached us may also have ended by themselves.
  bool was_cancelled(const Fleet& fleet) const {
    const std::vector<std::string> lines = split(from_plugin_, "\n");
    const auto status = lines.size() == 2 ? parse_number<int>(lines[1]) : std::nullopt;
    // A failed launch has statuses above 128 too.
    const bool by_signal = !status || (*status > 128 && *status <= 128 + SIGTERM);
    return fleet.anyone_connected() || fleet.anyone_awaited() || by_signal;
  }

  void take_step(const std::vector<std::string>& step, Fleet& fleet) {
    job_id = step[0];
    step_id = step[1];
    tasks_may_come_late = step[4] != "1";
    const std::size_t node_count = parse_number<std::size_t>(step[2]).value_or(0);
    fleet.expect_count(node_count);
    if (command_follows) srun_call.task_count = parse_number<std::size_t>(step[3]).value_or(0);
    // Names for the report, in case no agent arrives to give the step's own list.
    if (node_order.size() != node_count && step.size() > 5) {
      const std::vector<std::string> job_nodes = expand_hostlist(step[5]);
      if (job_nodes.size() == node_count) fleet.expect(job_nodes);
    }
  }

  protocol::GatePolicy policy_;
  pid_t srun_ = getppid();
  std::string from_plugin_;
  bool srun_ended_ = false;
};

}  // namespace

std::unique_ptr<Launcher> make_plugin_launcher(const options::RunSettings& settings, SrunCall call,
                                               bool command_follows) {
  auto launcher = std::make_unique<PluginLauncher>(settings);
  launcher->command_follows = command_follows;
  launcher->spelling = options::Spelling::srun;
  try {
    if (!command_follows) launcher->node_order = expand_hostlist(call.named_nodes);
  } catch (const UsageError&) {
    launcher->node_order.clear();  // srun takes more forms, and reports a wrong one itself
  }
  launcher->srun_call = std::move(call);
  return launcher;
}

}  // namespace rdma_probe::coordinator
