#include "agent/agent.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>

#include <csignal>
#include <thread>

#include "agent/task.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "bench/end.hpp"
#include "protocol/dial.hpp"

namespace rdma_probe::agent {
namespace {

constexpr Duration heartbeat_interval = 1s;
constexpr Duration coordinator_silence_limit = 60s;

// Never destroyed, so that its threads need not be joined.
class Agent {
 public:
  Agent(const AgentStart& start, int in, int out) : start_(start), in_(in), out_(out) {}

  // The status that the node's tasks must end with.
  int serve() {
    Deadline next_heartbeat(Duration::zero());
    for (Deadline silence(coordinator_silence_limit); !verdict_;) {
      if (next_heartbeat.expired()) {
        next_heartbeat = Deadline(heartbeat_interval);
        if (!spoke_lately_.exchange(false)) send(protocol::FrameType::heartbeat, 0, "");
        if (start_.under_plugin) write_all(protocol::plugin_socket, {&protocol::agent_alive, 1}, next_heartbeat);
      }
      std::array<pollfd, 2> watched{
          {{in_, POLLIN, 0}, {start_.under_plugin ? protocol::plugin_socket : -1, POLLIN, 0}}};
      poll(watched.data(), watched.size(), next_heartbeat.remaining_ms());
      if (watched[1].revents != 0) _exit(0);  // the task that started us is gone
      if (watched[0].revents != 0) {
        read_frames();
        silence = Deadline(coordinator_silence_limit);
      }
      if (silence.expired())
        throw Error("the coordinator was silent for {}", format_duration(coordinator_silence_limit));
    }
    return *verdict_;
  }

 private:
  void read_frames() {
    if (read_some(in_, inbox_) == ReadStatus::closed) throw Error("the coordinator closed the connection");
    std::string_view bytes = inbox_;
    if (const auto line = greeted_ ? std::nullopt : protocol::take_line(bytes)) {
      const auto greeting = protocol::parse_greeting(*line);
      if (!greeting) throw DecodeError();
      if (greeting->version != protocol::wire_version) {
        throw Error("this node runs rdma-probe {} and the coordinator {}", protocol::wire_version, greeting->version);
      }
      greeted_ = true;
    }
    while (const auto frame = greeted_ ? protocol::take_frame(bytes) : std::nullopt) take(*frame);
    inbox_.erase(0, inbox_.size() - bytes.size());
  }

  void take(const protocol::Frame& frame) {
    if (frame.type == protocol::FrameType::settings) {
      std::thread([this, settings = decode<protocol::AgentSettings>(frame.payload)] { introduce(settings); }).detach();
    } else if (frame.type == protocol::FrameType::start) {
      begin_task(frame.task, decode<protocol::Task>(frame.payload));
    } else if (frame.type == protocol::FrameType::verdict) {
      verdict_ = decode<int>(frame.payload);
    } else if (const auto rendezvous = frame.type == protocol::FrameType::heartbeat ? nullptr : find_task(frame.task)) {
      if (frame.type == protocol::FrameType::relay) rendezvous->deliver(std::string(frame.payload));
      if (frame.type == protocol::FrameType::stop) rendezvous->end_peer();
    }
  }

  // On a thread, because opening devices can take long enough to miss heartbeats.
  void introduce(const protocol::AgentSettings& settings) {
    protocol::Hello hello{.step_nodes = start_.over_stdio ? "" : environment_value("SLURM_STEP_NODELIST").value_or("")};
    try {
      node_ = new LocalNode(settings);
      hello.inventory = node_.load()->inventory();
    } catch (const std::exception& error) {
      hello.inventory.absence = {"agent-failed", error.what()};
    }
    send(protocol::FrameType::hello, 0, encode(hello));
  }

  void begin_task(std::uint32_t number, const protocol::Task& task) {
    LocalNode* node = node_;
    if (node == nullptr) throw DecodeError();
    // A little after the coordinator's own limit, so that it is the stuck end that gets named.
    const Deadline deadline(bench::longest_measurement(node->settings().bench, task.size_bytes, task.qps) + 10s);
    auto rendezvous = std::make_shared<transport::Rendezvous>(
        [this, number](std::string_view message) { send(protocol::FrameType::relay, number, message); }, deadline);
    {
      const std::lock_guard lock(tasks_mutex_);
      tasks_[number] = rendezvous;
    }
    try {
      std::thread([=, this] { end_task(number, perform_task(task, *node, *rendezvous)); }).detach();
    } catch (const std::system_error& error) {
      const std::string reason = fmt::format("cannot start a thread: {}; raise `ulimit -u`", error.what());
      end_task(number, {.failure = Failure{FailureKind::setup, task.side, reason}});
    }
  }

  void end_task(std::uint32_t number, const Outcome& outcome) {
    send(protocol::FrameType::result, number, encode(outcome));
    const std::lock_guard lock(tasks_mutex_);
    tasks_.erase(number);
  }

  std::shared_ptr<transport::Rendezvous> find_task(std::uint32_t number) {
    const std::lock_guard lock(tasks_mutex_);
    const auto found = tasks_.find(number);
    return found == tasks_.end() ? nullptr : found->second;
  }

  void send(protocol::FrameType type, std::uint32_t task, std::string_view payload) {
    std::string frame;
    protocol::append_frame(frame, type, task, payload);
    if (type != protocol::FrameType::heartbeat) spoke_lately_ = true;
    const std::lock_guard lock(out_mutex_);
    try {
      if (!out_broken_) write_all(out_, frame, Deadline(coordinator_silence_limit));
    } catch (const Error&) {
      out_broken_ = true;  // reading finds out too, and may still find the verdict
    }
  }

  AgentStart start_;
  int in_;
  int out_;
  std::string inbox_;
  bool greeted_ = false;
  std::optional<int> verdict_;
  std::atomic<LocalNode*> node_ = nullptr;
  std::atomic<bool> spoke_lately_ = false;  // any frame is a sign of life
  std::mutex out_mutex_;
  bool out_broken_ = false;
  std::mutex tasks_mutex_;
  std::map<std::uint32_t, std::shared_ptr<transport::Rendezvous>> tasks_;
};

}  // namespace

void run_agent(const AgentStart& start) {
  std::signal(SIGPIPE, SIG_IGN);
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
      write_all(out.get(), protocol::greeting_line("-", start.role, node), Deadline(coordinator_silence_limit));
    } else {
      out = protocol::dial_coordinator(environment_value, start.role);
    }
    const int status = agent.emplace(start, start.over_stdio ? STDIN_FILENO : out.get(), out.get()).serve();
    if (start.under_plugin) write_all(protocol::plugin_socket, std::to_string(status), Deadline(heartbeat_interval));
    _exit(0);
  } catch (const std::exception& error) {
    std::fputs(fmt::format("rdma-probe: {}: untested: {}\n", node, printable(error.what())).c_str(), stderr);
    _exit(static_cast<int>(ExitStatus::untested));
  }
}

}  // namespace rdma_probe::agent
