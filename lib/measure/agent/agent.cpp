#include "agent/agent.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>

#include <csignal>
#include <thread>

#include "agent/link_watch.hpp"
#include "agent/suspension_watch.hpp"
#include "agent/task.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "bench/end.hpp"
#include "collective/local_nccl.hpp"
#include "host_settings/host_settings.hpp"
#include "node/host_support.hpp"
#include "protocol/dial.hpp"

namespace rdma_probe::agent {
namespace {

constexpr Duration heartbeat_interval = 1s;
constexpr Duration coordinator_silence_limit = std::chrono::seconds(protocol::coordinator_silence_limit_s);
// The port of a coordinator that has died stays open for as long as srun runs.
constexpr int greeting_limit_s = 30;

Failure no_thread(const std::system_error& error, std::optional<Side> side) {
  return {FailureKind::setup, side, fmt::format("cannot start a thread: {}; raise `ulimit -u`", error.what())};
}

// Never destroyed, so that its threads need not be joined.
class Agent {
 public:
  Agent(const AgentStart& start, SuspensionWatch& suspensions, int in, int out, node::MemlockLimits jobs_memlock)
      : start_(start), suspensions_(suspensions), in_(in), out_(out), jobs_memlock_(jobs_memlock) {}

  // Returns when the verdict has been passed on.
  void serve() {
    for (Deadline next_heartbeat(Duration::zero()); !verdict_;) {
      if (next_heartbeat.expired()) {
        next_heartbeat = Deadline(heartbeat_interval);
        send_heartbeat();
      }
      std::array<pollfd, 3> watched{{{in_, POLLIN, 0},
                                     {start_.under_plugin ? protocol::plugin_socket : -1, POLLIN, 0},
                                     {suspensions_.descriptor(), POLLIN, 0}}};
      poll(watched.data(), watched.size(), next_heartbeat.remaining_ms());
      if (watched[1].revents != 0) _exit(0);  // the task that started us is gone
      if (watched[2].revents != 0) send_bytes("", true);
      if (watched[0].revents != 0) read_frames();
    }
    if (collective::LocalNccl* nccl = nccl_) nccl->end_ranks();
    tell_task(fmt::format("{}\n", *verdict_));
    send(protocol::FrameType::goodbye, 0, encode(true));
  }

  void tell_task(std::string_view bytes) const {
    if (start_.under_plugin) write_all(protocol::plugin_socket, bytes, Deadline(heartbeat_interval));
  }

 private:
  void send_heartbeat() {
    const int limit_s = greeted_ ? protocol::coordinator_silence_limit_s : greeting_limit_s;
    if (++silent_s_ > limit_s) throw Error("the coordinator was silent for {} s", limit_s);
    std::string frame;
    if (!spoke_lately_.exchange(false)) protocol::append_frame(frame, protocol::FrameType::heartbeat, 0, "");
    send_bytes(frame, true);
    tell_task({&protocol::agent_alive, 1});
  }

  void read_frames() {
    if (read_some(in_, inbox_) == ReadStatus::closed) throw Error("the coordinator closed the connection");
    silent_s_ = 0;
    std::string_view bytes = inbox_;
    greeted_ = greeted_ || protocol::take_coordinator_greeting(bytes);
    while (const auto frame = greeted_ ? protocol::take_frame(bytes) : std::nullopt) take(*frame);
    inbox_.erase(0, inbox_.size() - bytes.size());
  }

  void take(const protocol::Frame& frame) {
    if (frame.type == protocol::FrameType::settings) {
      const auto settings = decode<protocol::AgentSettings>(frame.payload);
      LocalNode::prepare_environment(settings);
      std::thread([this, settings] { open_node_and_watch_links(settings); }).detach();
    } else if (frame.type == protocol::FrameType::start) {
      begin_task(frame.task, decode<protocol::Task>(frame.payload));
    } else if (frame.type == protocol::FrameType::nccl) {
      begin_nccl_order(frame.task, decode<protocol::NcclOrder>(frame.payload));
    } else if (frame.type == protocol::FrameType::watch && start_.obey_watch) {
      std::thread([this, number = frame.task, order = std::string(frame.payload)] {
        send(protocol::FrameType::watch, number, start_.obey_watch(order));
      }).detach();
    } else if (frame.type == protocol::FrameType::verdict) {
      verdict_ = decode<int>(frame.payload);
    } else if (const auto rendezvous = frame.type == protocol::FrameType::heartbeat ? nullptr : find_task(frame.task)) {
      if (frame.type == protocol::FrameType::relay) rendezvous->deliver(std::string(frame.payload));
      if (frame.type == protocol::FrameType::stop) rendezvous->end_peer();
      if (frame.type == protocol::FrameType::release) rendezvous->release();
    }
  }

  // On a thread, because opening devices can take long enough to miss heartbeats.
  void open_node_and_watch_links(const protocol::AgentSettings& settings) {
    protocol::Hello hello{.step_nodes = start_.over_stdio ? "" : environment_value("SLURM_STEP_NODELIST").value_or("")};
    try {
      auto* node = new LocalNode(settings);
      links_.emplace(node->inventory(), settings.soaks,
                     [this](const PortNews& news) { send(protocol::FrameType::port_news, 0, encode(news)); });
      hello.inventory = node->inventory();
      Descriptor held_task(start_.task_is_held ? protocol::held_task_socket : -1);
      nccl_ = new collective::LocalNccl(settings, node->nccl_settings(), step_has_gpus(), std::move(held_task),
                                        hello.inventory);
      node_ = node;
    } catch (const std::exception& error) {
      hello.inventory.absence = {"agent-failed", error.what()};
    }
    send(protocol::FrameType::hello, 0, encode(hello));
    if (const LocalNode* node = node_) report_host_settings(*node);
    const Duration interval = settings.soaks || settings.bench.duration_s ? from_seconds(sample_s) : 250ms;
    for (; links_; links_->look()) std::this_thread::sleep_for(interval);
  }

  // Each kind has a thread, since any read may block. What has not arrived when the run ends stays unknown.
  void report_host_settings(const LocalNode& node) {
    const auto report = [&](auto read) {
      try {
        std::thread([this, read, &node] {
          const host_settings::HostSettings settings = read(node.inventory());
          if (!settings.empty()) send(protocol::FrameType::host_settings, 0, encode(settings));
        }).detach();
      } catch (const std::system_error&) {
        return;  // the measurements need what threads there are
      }
    };
    report([this](const Inventory& own) { return host_settings::read_system_settings(own, jobs_memlock_.soft_bytes); });
    report(host_settings::read_link_settings);
    if (node.may_open_gpus() && !node.inventory().gpus.empty()) report(host_settings::read_nvlink_settings);
  }

  void begin_task(std::uint32_t number, const protocol::Task& task) {
    LocalNode* node = node_;
    if (node == nullptr || task.nic >= node->inventory().nics.size()) throw DecodeError();
    // A little after the coordinator's own limit, at which it finds out which end is stuck.
    const Deadline deadline(bench::longest_measurement(node->settings().bench, task.size_bytes, task.qps) + 10s);
    auto rendezvous = std::make_shared<transport::Rendezvous>(
        [this, number](std::string_view message) { send(protocol::FrameType::relay, number, message); }, deadline);
    {
      const std::lock_guard lock(tasks_mutex_);
      tasks_[number] = rendezvous;
    }
    try {
      links_->include(task.nic);
      std::thread([=, this, arrived_at = Clock::now()] {
        const auto deliver = [&](const Samples& samples) {
          send(protocol::FrameType::samples, number, encode(samples));
        };
        const Outcome outcome = perform_task(task, arrived_at, *node, *rendezvous, deliver);
        links_->look(outcome.failure && !outcome.failed_as(FailureKind::interrupted) ? 0ms : 100ms);
        end_task(number, outcome);
      }).detach();
    } catch (const std::system_error& error) {
      end_task(number, {.failure = no_thread(error, task.side)});
    }
  }

  void begin_nccl_order(std::uint32_t number, const protocol::NcclOrder& order) {
    collective::LocalNccl* nccl = nccl_;
    if (nccl == nullptr) throw DecodeError();
    try {
      std::thread([=, this] { send(protocol::FrameType::nccl, number, encode(nccl->obey(order))); }).detach();
    } catch (const std::system_error& error) {
      send(protocol::FrameType::nccl, number, encode(protocol::NcclAnswer{no_thread(error, std::nullopt)}));
    }
  }

  void end_task(std::uint32_t number, const Outcome& outcome) {
    {
      // First, because the coordinator may answer the result by starting the same number again.
      const std::lock_guard lock(tasks_mutex_);
      tasks_.erase(number);
    }
    send(protocol::FrameType::result, number, encode(outcome));
  }

  std::shared_ptr<transport::Rendezvous> find_task(std::uint32_t number) {
    const std::lock_guard lock(tasks_mutex_);
    const auto found = tasks_.find(number);
    return found == tasks_.end() ? nullptr : found->second;
  }

  void send(protocol::FrameType type, std::uint32_t task, std::string_view payload) {
    std::string frame;
    protocol::append_frame(frame, type, task, payload);
    spoke_lately_ = true;
    send_bytes(frame, type == protocol::FrameType::result || type == protocol::FrameType::samples ||
                          type == protocol::FrameType::nccl);
  }

  // News of a suspension goes out before any result that it has spoilt.
  void send_bytes(const std::string& frames, bool with_news) {
    const std::lock_guard lock(out_mutex_);
    const std::string bytes = (with_news ? suspensions_.take_frames() : "") + frames;
    try {
      if (!out_broken_) write_all(out_, bytes, Deadline(coordinator_silence_limit));
    } catch (const Error&) {
      out_broken_ = true;  // reading finds out too, and may still find the verdict
    }
  }

  AgentStart start_;
  SuspensionWatch& suspensions_;  // under out_mutex_
  int in_;
  int out_;
  node::MemlockLimits jobs_memlock_;  // before the agent raised its own
  std::string inbox_;
  bool greeted_ = false;
  int silent_s_ = 0;
  std::optional<int> verdict_;
  std::optional<LinkWatch> links_;  // set before node_
  std::atomic<LocalNode*> node_ = nullptr;
  std::atomic<collective::LocalNccl*> nccl_ = nullptr;
  std::atomic<bool> spoke_lately_ = false;  // any frame is a sign of life
  std::mutex out_mutex_;
  bool out_broken_ = false;
  std::mutex tasks_mutex_;
  std::map<std::uint32_t, std::shared_ptr<transport::Rendezvous>> tasks_;
};

}  // namespace

void run_agent(const AgentStart& start) {
  std::signal(SIGPIPE, SIG_IGN);
  SuspensionWatch suspensions;
  const node::MemlockLimits jobs_memlock = node::memlock_limits();
  raise_soft_limit(RLIMIT_MEMLOCK);
  raise_soft_limit(RLIMIT_NOFILE);
  const std::string node = environment_value("SLURMD_NODENAME").value_or(local_host_name());
  Descriptor out;
  std::optional<Agent> agent;
  try {
    if (start.over_stdio) {
      // What a library prints must not get into the frames.
      out.reset(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
      dup2(STDERR_FILENO, STDOUT_FILENO);
      set_nonblocking(out.get());
      write_all(out.get(), protocol::greeting_line("-", protocol::Role::agent, node),
                Deadline(coordinator_silence_limit));
    } else {
      out = protocol::dial_coordinator(environment_value, protocol::Role::agent);
    }
    agent.emplace(start, suspensions, start.over_stdio ? STDIN_FILENO : out.get(), out.get(), jobs_memlock);
    agent->tell_task({&protocol::agent_connected, 1});
    agent->serve();
    _exit(0);
  } catch (const std::exception& error) {
    const std::string message = printable(start.spell_options(error.what()));
    std::fputs(fmt::format("rdma-probe: {}: untested: {}\n", node, message).c_str(), stderr);
    _exit(static_cast<int>(ExitStatus::untested));
  }
}

}  // namespace rdma_probe::agent
