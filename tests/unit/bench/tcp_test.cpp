#include <thread>

#include "bench/end.hpp"
#include "support/catch.hpp"

using namespace rdma_probe;
using namespace rdma_probe::bench;
using namespace rdma_probe::transport;

namespace {

struct SeenInvitation {
  std::string ip;
  std::uint16_t port = 0;
  std::string token;
  std::vector<std::uint16_t> source_ports;
  std::string mac;
  RDMA_PROBE_FIELDS(ip, port, token, source_ports, mac)
};

// Both ends of a TCP measurement in this process, on the loopback interface.
struct LoopbackRun {
  BenchSettings settings{.iterations = 20, .timeout_s = 30, .verify = true};
  std::function<void(std::string_view)> overhear_server = [](std::string_view) {};
  Rendezvous client{[this](std::string_view message) { server.deliver(std::string(message)); }, Deadline(60s)};
  Rendezvous server{[this](std::string_view message) {
                      overhear_server(message);
                      client.deliver(std::string(message));
                    },
                    Deadline(60s)};

  Outcome run_side(Side side, Test test) {
    const Nic nic{.name = "lo", .kind = NicKind::ethernet};
    const NicAddress address{.text = "127.0.0.1"};
    const Region region(nullptr, 4096, {});
    Outcome outcome;
    const LinkSpec spec{settings.link, nic, address, side, test, 3, 1000, false, 30s, outcome.notes};
    try {
      run_end({settings, spec, nullptr, region, side == Side::client ? client : server, true, false, outcome});
    } catch (const Error& error) {
      outcome.failure = Failure{.reason = error.what()};
    }
    (side == Side::client ? server : client).end_peer();
    return outcome;
  }

  Outcome run(Test test) {
    const std::jthread serving([&] { run_side(Side::server, test); });
    return run_side(Side::client, test);
  }
};

}  // namespace

TEST_CASE("a TCP listener takes only the run's own peer") {
  LoopbackRun loopback;
  std::vector<Descriptor> strangers;
  loopback.overhear_server = [&](std::string_view message) {
    if (!strangers.empty()) return;
    const auto invitation = decode<SeenInvitation>(message);
    for (const std::string& said : {std::string(), std::string(40, '0'), std::string(5000, 'x')}) {
      const Descriptor& socket = strangers.emplace_back(make_tcp_socket(AF_INET));
      connect_socket(socket, SocketAddress(invitation.ip, invitation.port), Deadline(30s));
      write_all(socket.get(), said, Deadline(30s));
    }
  };
  const Outcome outcome = loopback.run(Test::send_bw);
  CHECK(outcome.failure.value_or(Failure{}).reason.empty());
  CHECK(strangers.size() == 3);
  CHECK(outcome.messages == 60);
  CHECK(outcome.verified_bytes >= 20000U);
}

TEST_CASE("a ping-pong takes as many samples as were asked for") {
  LoopbackRun loopback;
  const Outcome outcome = loopback.run(Test::send_lat);
  CHECK(outcome.messages == 20);
  CHECK(outcome.latency_us.value_or(LatencyFigures{}).min > 0);
}
