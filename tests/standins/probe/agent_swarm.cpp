// Thousands of agents in one process, each on a socket of its own, that exchange a real agent's messages and invent
// their figures. It takes srun's place on PATH, so the real `rdma-probe run` starts and serves it.
// SWARM_NODES and SWARM_NICS give its size. The coordinator's own CPU time and peak memory go to the file SWARM_USAGE.

#include <sys/epoll.h>

#include <array>
#include <random>
#include <unordered_map>

#include "base/files.hpp"
#include "base/socket.hpp"
#include "base/text.hpp"
#include "protocol/wire.hpp"

namespace {

using namespace rdma_probe;
using namespace rdma_probe::protocol;

std::uint32_t number_from(const char* variable) {
  return parse_number<std::uint32_t>(environment_value(variable).value_or("")).value_or(1);
}

Hello hello_of(std::uint32_t node, std::uint32_t nodes, std::uint32_t nics) {
  Hello hello{fmt::format("n[0-{}]", nodes - 1), {.machine_id = fmt::format("{:032x}", node), .cores = 64}};
  for (std::uint32_t rail = 0; rail < nics; ++rail) {
    const NicAddress address{AddressType::roce_v2, fmt::format("10.{}.{}.{}", rail, node / 250, node % 250 + 1), 3, 16,
                             fmt::format("eth{}", rail)};
    hello.inventory.nics.push_back(
        {Nic{.name = fmt::format("mlx5_{}", rail),
             .kind = NicKind::roce,
             .state = "active",
             .rate_gbps = 400,
             .mtu_bytes = 4096,
             .firmware = "28.39.1002",
             .netdev = address.netdev,
             .addresses = {address},
             .pci = PciFunction{fmt::format("0000:{:02x}:00.0", 16 * rail + 1), 0x15B3, 0x1021},
             .numa_node = static_cast<int>(rail / 4)}});
  }
  return hello;
}

Outcome invented_outcome(const Task& task) {
  static std::minstd_rand random;
  Outcome outcome{.mtu_bytes = 4096};
  if (task.purpose == Purpose::reach) return outcome;
  EndFacts& facts = task.side == Side::client ? outcome.client : outcome.server;
  facts = {.cpu = 3, .buffer_numa_node = 0, .counters = {{"port_xmit_bytes", 500000000}, {"port_rcv_bytes", 90000}}};
  if (task.side == Side::server && !task.duplex) return outcome;
  const double noise = std::uniform_real_distribution(0.99, 1.01)(random);
  if (is_latency(task.test)) {
    outcome.latency_us = LatencyFigures{3, 4 * noise, 4, 0.1, 4.2, 4.5, 5, 9};
  } else {
    outcome.bandwidth_gbps = 385 * noise;
  }
  outcome.uncertainty_percent = 1;
  outcome.steady = true;
  outcome.messages = 7000;
  outcome.duration_s = 0.01;
  return outcome;
}

class SwarmAgent {
 public:
  SwarmAgent(std::uint32_t node, std::uint16_t port) : node_(node), socket_(make_tcp_socket(AF_INET)) {
    // Several addresses, since one has too few ports.
    const SocketAddress coordinator(fmt::format("127.0.0.{}", 1 + node / 4096), port);
    if (connect_socket(socket_, coordinator, Deadline(60s)) != 0) throw Error("the coordinator does not answer");
    outbox_ = greeting_line(environment_value(token_variable).value_or(""), Role::agent, fmt::format("n{}", node));
    flush();
  }

  int fd() const { return socket_.get(); }
  void beat() {
    sample();
    if (!std::exchange(spoke_lately_, false)) append_frame(outbox_, FrameType::heartbeat, 0, "");
    flush();
  }

  // False after the verdict.
  bool serve() {
    if (read_some(fd(), inbox_) == ReadStatus::closed) throw Error("the coordinator dropped n{}", node_);
    std::string_view bytes = inbox_;
    greeted_ = greeted_ || take_line(bytes);
    while (const auto frame = greeted_ ? take_frame(bytes) : std::nullopt) {
      if (frame->type == FrameType::verdict) {
        append_frame(outbox_, FrameType::goodbye, 0, encode(true));
        flush();
        return false;
      }
      take(*frame);
    }
    inbox_.erase(0, inbox_.size() - bytes.size());
    spoke_lately_ = spoke_lately_ || !outbox_.empty();
    flush();
    return true;
  }

 private:
  struct Running {
    Task task;
    int relays = 0;
    Clock::time_point arrived_at = Clock::now();
    double sampled_s = 0;  // of its window
  };

  // Both ends send a card, the server says that it is ready, the client reports, and the server is stopped. Where both
  // ends send, both say that they are ready, and they meet twice before they report.
  void take(const Frame& frame) {
    constexpr std::size_t card_bytes = 90;
    if (frame.type == FrameType::settings) {
      const Hello hello = hello_of(node_, number_from("SWARM_NODES"), number_from("SWARM_NICS"));
      append_frame(outbox_, FrameType::hello, 0, encode(hello));
    } else if (frame.type == FrameType::start) {
      running_[frame.task] = {decode<Task>(frame.payload)};
      append_frame(outbox_, FrameType::relay, frame.task, std::string(card_bytes, 'c'));
    } else if (const auto found = running_.find(frame.task);
               frame.type != FrameType::heartbeat && found != running_.end()) {
      Running& running = found->second;
      const Task& task = running.task;
      running.relays += frame.type == FrameType::relay ? 1 : 0;
      running.task.held = task.held && frame.type != FrameType::release;
      const int last_relay = task.duplex ? 4 : 2;
      if (frame.type == FrameType::stop || (!task.held && !task.window && running.relays == last_relay)) {
        append_frame(outbox_, FrameType::result, frame.task, encode(invented_outcome(task)));
        running_.erase(found);
      } else if (!task.held && running.relays > 0 && (task.side == Side::server || task.duplex)) {
        const int owed = frame.type == FrameType::release ? running.relays : 1;
        for (int relay = 0; relay < owed; ++relay) append_frame(outbox_, FrameType::relay, frame.task, encode(true));
      }
    }
  }

  // A soak's clients hand on their samples each second, and report at the end of their window.
  void sample() {
    for (auto entry = running_.begin(); entry != running_.end();)
      entry = sample(entry->first, entry->second) ? running_.erase(entry) : std::next(entry);
  }
  bool sample(std::uint32_t number, Running& running) {
    if (!running.task.window || running.task.side == Side::server) return false;
    const Window& window = *running.task.window;
    const double now_s = to_seconds(Clock::now() - running.arrived_at);
    Samples samples{window.start_s + running.sampled_s, {}, running.task.size_bytes};
    for (; window.start_s + running.sampled_s + sample_s / 2 < std::min(now_s, window.end_s);
         running.sampled_s += sample_s)
      samples.bytes.emplace_back(4'812'500'000);
    if (!samples.bytes.empty() && !is_latency(running.task.test))
      append_frame(outbox_, FrameType::samples, number, encode(samples));
    if (now_s >= window.end_s) append_frame(outbox_, FrameType::result, number, encode(invented_outcome(running.task)));
    return now_s >= window.end_s;
  }

  void flush() { write_all(fd(), std::exchange(outbox_, ""), Deadline(60s)); }

  std::uint32_t node_;
  Descriptor socket_;
  std::string inbox_;
  std::string outbox_;
  bool greeted_ = false;
  bool spoke_lately_ = false;
  std::unordered_map<std::uint32_t, Running> running_;
};

void record_coordinator_usage() {
  const Path process = fmt::format("/proc/{}", getppid());
  const std::string usage =
      read_attribute(process / "stat").value_or("") + "\n" + read_attribute(process / "status").value_or("");
  write_file_atomically(environment_value("SWARM_USAGE").value_or("usage"), usage);
}

}  // namespace

int main() {
  const std::uint32_t nodes = number_from("SWARM_NODES");
  const Descriptor epoll(epoll_create1(0));
  std::vector<std::optional<SwarmAgent>> agents(nodes);
  for (std::uint32_t node = 0; node < nodes; ++node) {
    epoll_event event{.events = EPOLLIN, .data = {.u32 = node}};
    epoll_ctl(epoll.get(), EPOLL_CTL_ADD, agents[node].emplace(node, number_from(port_variable)).fd(), &event);
  }
  std::array<epoll_event, 1024> events{};
  Deadline next_beat(1s);
  for (std::uint32_t left = nodes; left > 0;) {
    const int count = epoll_wait(epoll.get(), events.data(), events.size(), next_beat.remaining_ms());
    for (int i = 0; i < count; ++i) {
      auto& agent = agents[events[i].data.u32];
      if (!agent || agent->serve()) continue;
      agent.reset();
      --left;
    }
    if (!next_beat.expired()) continue;
    next_beat = Deadline(1s);
    for (auto& agent : agents) {
      if (agent) agent->beat();
    }
  }
  record_coordinator_usage();
}
