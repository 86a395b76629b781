// The two launchers whose agents talk over the standard streams of a child of ours.

#include <algorithm>
#include <list>
#include <set>

#include "base/hostlist.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "coordinator/launcher.hpp"

namespace rdma_probe::coordinator {
namespace {

constexpr int ssh_connection_failed = 255;
constexpr int max_attempts = 3;
// More at once and a jump host, or this machine, starts to refuse.
constexpr std::size_t max_connecting = 64;

struct StreamHost {
  std::string name;
  std::vector<std::string> argv;
  std::optional<Process> process;
  Descriptor errors;
  int attempts = 0;
  Deadline next_attempt{Duration::zero()};
  bool settled = false;
};

class StreamLauncher final : public Launcher {
 public:
  void add(std::string name, std::vector<std::string> argv) {
    if (!names_.insert(name).second) throw UsageError("{} is named twice; name each host once", name);
    node_order.push_back(name);
    hosts_.push_back({.name = std::move(name), .argv = std::move(argv)});
  }

  bool launch(Fleet& fleet, const std::string& /*token*/) override {
    fleet.expect(node_order);
    return check_arrivals(fleet);
  }

  bool check_arrivals(Fleet& fleet) override {
    std::size_t connecting = 0;
    for (StreamHost& host : hosts_) {
      host.settled = host.settled || fleet.has_greeted(host.name);
      if (host.settled || ++connecting > max_connecting) continue;
      if (host.process) {
        check(fleet, host);
      } else if (host.next_attempt.expired()) {
        start(fleet, host);
      }
    }
    return true;
  }

  std::string advice(const Fleet& /*fleet*/) const override { return "check that ssh logs in there without a prompt"; }

  void end_step(Fleet& /*fleet*/) override {
    const Deadline deadline(2s);
    for (StreamHost& host : hosts_) {
      if (host.process) host.process->wait(deadline);
    }
  }

 private:
  static void start(Fleet& fleet, StreamHost& host) {
    auto [ours, theirs] = make_socket_pair();
    auto [errors, their_errors] = make_socket_pair();
    host.process.emplace(ProcessSpec{.argv = host.argv,
                                     .descriptors = {{theirs.get(), STDIN_FILENO},
                                                     {theirs.get(), STDOUT_FILENO},
                                                     {their_errors.get(), STDERR_FILENO}},
                                     .own_process_group = true});
    ++host.attempts;
    host.errors = std::move(errors);
    set_nonblocking(host.errors.get());
    fleet.socket_server().adopt(std::move(ours), host.name);
  }

  static void check(Fleet& fleet, StreamHost& host) {
    const auto status = host.process ? host.process->wait(Deadline(0s)) : std::nullopt;
    if (!status) return;
    host.process.reset();
    if (*status == ssh_connection_failed && host.attempts < max_attempts) {
      host.next_attempt = Deadline(500ms * host.attempts);
      return;
    }
    std::string said;
    read_some(host.errors.get(), said);
    const auto lines = split(said, "\r\n");
    const auto advice = *status == 127 ? "; install rdma-probe there, or set --agent-path" : "";
    fleet.give_up_on(host.name,
                     {"no-agent", fmt::format("{} ended with status {}: {}{}", host.argv[0], *status,
                                              lines.empty() ? "no message" : printable(lines.back()), advice)});
    host.settled = true;
  }

  std::set<std::string> names_;
  std::list<StreamHost> hosts_;
};

// "user@host:2222". An address with more than one colon is IPv6, without a port.
std::vector<std::string> ssh_command(const std::string& target, const LaunchRequest& request) {
  std::vector<std::string> argv{"ssh", "-T"};
  std::string destination = target;
  if (std::count(target.begin(), target.end(), ':') == 1) {
    const std::string port = target.substr(target.find(':') + 1);
    if (!parse_number<std::uint16_t>(port))
      throw UsageError("'{}' has no valid port; write it like gpu01:2222", target);
    destination.resize(target.find(':'));
    argv.insert(argv.end(), {"-p", port});
  }
  // ssh keeps the first value of each option, so the user's come before ours.
  argv.insert(argv.end(), request.arguments.begin(), request.arguments.end());
  const std::string agent =
      fmt::format("{}{} agent --stdio", request.sudo ? "sudo -n " : "", shell_quote(request.agent_path.string()));
  argv.insert(argv.end(), {"-o", "BatchMode=yes", "-o", "ConnectTimeout=10", "--", destination, agent});
  return argv;
}

std::string ssh_node_name(const std::string& target) {
  const std::string host = target.substr(target.find('@') + 1);
  return std::count(host.begin(), host.end(), ':') == 1 ? host.substr(0, host.find(':')) : host;
}

}  // namespace

std::unique_ptr<Launcher> make_ssh_launcher(const LaunchRequest& request) {
  const auto targets = expand_hostlist(request.nodes);
  if (targets.empty()) throw UsageError("the ssh launcher needs hosts; name them with -w");
  std::multiset<std::string> hosts;
  for (const std::string& target : targets) hosts.insert(ssh_node_name(target));
  auto launcher = std::make_unique<StreamLauncher>();
  for (const std::string& target : targets) {
    // Hosts behind one address differ only by their ports.
    launcher->add(hosts.count(ssh_node_name(target)) == 1 ? ssh_node_name(target) : target,
                  ssh_command(target, request));
  }
  return launcher;
}

std::unique_ptr<Launcher> make_local_launcher(const LaunchRequest& request) {
  auto launcher = std::make_unique<StreamLauncher>();
  launcher->add(local_host_name(), {request.agent_path.string(), "agent", "--stdio"});
  return launcher;
}

}  // namespace rdma_probe::coordinator
