// The two launchers whose agents are tasks of a Slurm step, and connect back to us.

#include <poll.h>

#include <csignal>

#include "base/hostlist.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "coordinator/launcher.hpp"

namespace rdma_probe::coordinator {
namespace {

class StepLauncher : public Launcher {
 public:
  explicit StepLauncher(const options::RunSettings& settings) : ports_(settings.agent.bench.link.ports) {}

  std::string advice(const Fleet& fleet) const override {
    if (fleet.anyone_greeted()) {
      return fmt::format("check that it has {}, that its prolog ends, and that it can reach {} port {}",
                         what_nodes_need(), local_host_name(), port_);
    }
    return fmt::format(
        "no agent reached the coordinator at {} port {}; if a firewall is in the way, set port-range to ports that it "
        "lets in, and check that the nodes have {}",
        local_host_name(), port_, what_nodes_need());
  }

 protected:
  virtual std::string_view what_nodes_need() const = 0;

  void listen(Fleet& fleet) {
    const bool has_ipv6 = static_cast<bool>(Descriptor(socket(AF_INET6, SOCK_STREAM, 0)));
    Descriptor listener = listen_on(SocketAddress(has_ipv6 ? "::" : "0.0.0.0", 0), ports_);
    port_ = local_port(listener);
    fleet.switchboard().listen(std::move(listener));
  }

  std::optional<PortRange> ports_;
  std::uint16_t port_ = 0;
};

class PluginLauncher final : public StepLauncher {
 public:
  explicit PluginLauncher(const options::RunSettings& settings) : StepLauncher(settings), on_fail_(settings.on_fail) {}

  bool launch(Fleet& fleet, const std::string& token) override {
    listen(fleet);
    // What a task does when no verdict reaches it.
    const int fallback =
        command_follows && on_fail_ == options::OnFail::strict ? static_cast<int>(ExitStatus::untested) : 0;
    tell_plugin(fmt::format("{} {} {}\n", port_, token, fallback));
    fleet.switchboard().watch(protocol::plugin_socket, [this, &fleet] {
      srun_ended_ = read_some(protocol::plugin_socket, from_plugin_) == ReadStatus::closed;
      if (srun_ended_ && fleet.anyone_connected()) fleet.interrupt();
      return !srun_ended_;
    });
    // srun waits for its allocation meanwhile, under its own limits, and its end closes the socket.
    while (!from_plugin_.ends_with('\n') && !srun_ended_) fleet.turn(1s);
    const std::vector<std::string> step = split(from_plugin_, " \n");
    if (step.size() < 3) return false;
    job_id = step[0];
    step_id = step[1];
    const std::size_t node_count = parse_number<std::size_t>(step[2]).value_or(0);
    fleet.expect_count(node_count);
    // Names for the report, in case no agent arrives to give the step's own list.
    if (node_order.size() != node_count && step.size() > 3) {
      const std::vector<std::string> job_nodes = expand_hostlist(step[3]);
      if (job_nodes.size() == node_count) fleet.expect(job_nodes);
    }
    return true;
  }

  bool tend(Fleet& /*fleet*/) override { return !srun_ended_; }

  void conclude(Fleet& fleet, int status) override {
    const bool step_must_end = status != 0 || !command_follows;
    if (step_must_end) tell_plugin(fmt::format("{}\n", status));
    if (!step_must_end || !fleet.anyone_unreached()) return;
    // A task that never heard the verdict would keep the step alive, or be running the command.
    for (const Deadline grace(2s); !srun_ended_ && !grace.expired();) fleet.turn(grace.remaining());
    if (!srun_ended_ && getppid() == srun_) kill(srun_, SIGTERM);
  }

 private:
  std::string_view what_nodes_need() const override { return "the plugin"; }

  static void tell_plugin(const std::string& line) {
    send(protocol::plugin_socket, line.data(), line.size(), MSG_NOSIGNAL);
  }

  options::OnFail on_fail_;
  pid_t srun_ = getppid();
  std::string from_plugin_;
  bool srun_ended_ = false;
};

class SrunLauncher final : public StepLauncher {
 public:
  SrunLauncher(const options::RunSettings& settings, LaunchRequest request)
      : StepLauncher(settings), request_(std::move(request)) {
    node_order = expand_hostlist(request_.nodes);
  }

  bool launch(Fleet& fleet, const std::string& token) override {
    listen(fleet);
    ProcessSpec spec{.argv = {"srun", "--job-name=rdma-probe", "--mpi=none", "--input=none", "--ntasks-per-node=1"},
                     .environment = environment_with(
                         {{protocol::port_variable, std::to_string(port_)}, {protocol::token_variable, token}}),
                     .own_process_group = true};
    // Inside a job, its task count would otherwise apply to our step too.
    std::erase_if(*spec.environment, [](const std::string& entry) {
      return entry.starts_with("SLURM_NTASKS=") || entry.starts_with("SLURM_NPROCS=");
    });
    if (!node_order.empty()) {
      const std::string nodes = fold_hostlist(node_order);
      spec.argv.push_back("--nodelist=" + nodes);
      spec.argv.push_back(fmt::format("--nodes={}", expand_hostlist(nodes).size()));
    }
    spec.argv.insert(spec.argv.end(), request_.arguments.begin(), request_.arguments.end());
    spec.argv.insert(spec.argv.end(), {request_.agent_path.string(), "agent"});
    srun_.emplace(spec);
    job_id = environment_value("SLURM_JOB_ID");
    return true;
  }

  bool tend(Fleet& fleet) override {
    const auto status = srun_ ? srun_->wait(Deadline(0s)) : std::nullopt;
    if (status && *status != 0 && !fleet.anyone_greeted() && node_order.empty()) {
      throw Error("srun ended with status {} before any agent arrived", *status);
    }
    return !status;
  }

  bool underway(const Fleet& fleet) const override { return fleet.anyone_greeted(); }

  std::string advice(const Fleet& fleet) const override {
    return "see srun's messages; " + StepLauncher::advice(fleet);
  }

  void conclude(Fleet& fleet, int /*status*/) override {
    const bool all_leave = fleet.anyone_greeted() && !fleet.anyone_unreached();
    if (!srun_ || srun_->wait(Deadline(all_leave ? 10s : 500ms))) return;
    srun_->signal(SIGTERM);
    srun_->wait(Deadline(10s));
  }

 private:
  std::string_view what_nodes_need() const override { return "this program at the same path (or set --agent-path)"; }

  LaunchRequest request_;
  std::optional<Process> srun_;
};

}  // namespace

std::unique_ptr<Launcher> make_plugin_launcher(const options::RunSettings& settings, const std::string& nodes,
                                               bool command_follows) {
  auto launcher = std::make_unique<PluginLauncher>(settings);
  launcher->command_follows = command_follows;
  try {
    launcher->node_order = expand_hostlist(nodes);
  } catch (const UsageError&) {
    launcher->node_order.clear();  // srun takes more forms, and reports a wrong one itself
  }
  return launcher;
}

std::unique_ptr<Launcher> make_srun_launcher(const options::RunSettings& settings, LaunchRequest request) {
  return std::make_unique<SrunLauncher>(settings, std::move(request));
}

}  // namespace rdma_probe::coordinator
