#include "coordinator/fleet.hpp"

#include "base/socket.hpp"
#include "support/catch.hpp"

using namespace rdma_probe;
using namespace rdma_probe::coordinator;
using namespace rdma_probe::protocol;

namespace {

struct Lobby {
  Fleet fleet{"secret", {}};
  std::uint16_t port = 0;
  std::vector<Descriptor> callers;

  Lobby() {
    Descriptor listener = listen_on(SocketAddress("127.0.0.1", 0), std::nullopt);
    port = local_port(listener);
    fleet.socket_server().listen(std::move(listener));
    fleet.expect({"good", "other"});
  }

  void call(const std::string& bytes) {
    const Descriptor& socket = callers.emplace_back(make_tcp_socket(AF_INET));
    REQUIRE(connect_socket(socket, SocketAddress("127.0.0.1", port), Deadline(30s)) == 0);
    write_all(socket.get(), bytes, Deadline(30s));
  }

  // Lets the good agent arrive last, and gives the other's absence.
  Absence absence_of_other() {
    call(greeting_line("secret", Role::agent, "good") + frame_of(FrameType::hello, encode(Hello{})));
    for (int turn = 0; turn < 10; ++turn) fleet.turn(5ms);
    const std::vector<Inventory> nodes = fleet.number_nodes({}, {"no-agent", ""});
    REQUIRE(nodes.size() == 2);
    CHECK_FALSE(nodes[0].absence);
    return nodes[1].absence.value_or(Absence{"present", ""});
  }

  static std::string frame_of(FrameType type, std::string_view payload) {
    std::string bytes;
    append_frame(bytes, type, 0, payload);
    return bytes;
  }
};

}  // namespace

TEST_CASE("a connection without the token changes nothing") {
  Lobby lobby;
  lobby.call(greeting_line("secreT", Role::agent, "other") + Lobby::frame_of(FrameType::hello, encode(Hello{})));
  lobby.call(greeting_line("", Role::no_plugin, "good"));
  lobby.call(std::string(2000, 'x'));
  lobby.call("rdma-pr");
  CHECK(lobby.absence_of_other().code == "no-agent");
}

TEST_CASE("an agent that sends a bad message is dropped alone") {
  const std::string oversized("\xff\xff\xff\x7f\x02\0\0\0\0", 9);
  for (const std::string& bad : {oversized, Lobby::frame_of(FrameType::hello, "garbage")}) {
    Lobby lobby;
    lobby.call(greeting_line("secret", Role::agent, "other") + bad);
    CHECK_THAT(lobby.absence_of_other().reason, Mentions("malformed"));
  }
}

TEST_CASE("a half-sent message holds nobody up") {
  Lobby lobby;
  lobby.call(greeting_line("secret", Role::agent, "other") +
             Lobby::frame_of(FrameType::hello, encode(Hello{})).substr(0, 11));
  CHECK(lobby.absence_of_other().code == "no-agent");
}

TEST_CASE("mismatched versions say so") {
  Lobby lobby;
  lobby.call("rdma-probe 9.9.9/4 secret agent other and more\n");
  const Absence absence = lobby.absence_of_other();
  CHECK(absence.code == "version-mismatch");
  CHECK_THAT(absence.reason, Mentions("9.9.9/4") && Mentions(std::string(wire_version)));
}

TEST_CASE("a verdict counts as heard only when the node says so") {
  Lobby lobby;
  for (const char* node : {"good", "other"}) lobby.call(greeting_line("secret", Role::agent, node));
  lobby.fleet.turn_while([&] { return !lobby.fleet.everyone_greeted(); }, 30s);
  lobby.fleet.announce(1);
  const bool other_hears = GENERATE(false, true);
  write_all(lobby.callers[0].get(), Lobby::frame_of(FrameType::goodbye, encode(true)), Deadline(30s));
  write_all(lobby.callers[1].get(), Lobby::frame_of(FrameType::goodbye, encode(other_hears)), Deadline(30s));
  CHECK(lobby.fleet.anyone_unreached());
  lobby.fleet.turn_while([&] { return lobby.fleet.anyone_connected(); }, 30s);
  CHECK(lobby.fleet.anyone_unreached() == !other_hears);
}

TEST_CASE("an agent's end is the end of its task too, until the task calls") {
  Lobby lobby;
  Fleet& fleet = lobby.fleet;
  fleet.expect_tasks_to_call_back();
  lobby.call(greeting_line("secret", Role::agent, "other"));
  lobby.callers.clear();
  fleet.turn_while([&] { return !fleet.anyone_awaited(); }, 30s);
  REQUIRE(fleet.anyone_awaited());
  lobby.call(greeting_line("secret", Role::verdict, "other"));
  fleet.turn_while([&] { return fleet.anyone_awaited(); }, 30s);
  CHECK_FALSE(fleet.ended_task());
  lobby.callers.clear();
  fleet.turn_while([&] { return fleet.anyone_connected(); }, 30s);
  CHECK(fleet.ended_task() == "other");
}

TEST_CASE("records survive the wire, and no part of one decodes") {
  Outcome outcome{.latency_us = LatencyFigures{.median = 1.5}, .mtu_bytes = -1, .notes = {"a", ""}};
  outcome.server.counters["x"] = UINT64_MAX;
  const std::string bytes = encode(outcome);
  CHECK(encode(decode<Outcome>(bytes)) == bytes);
  CHECK(decode<Outcome>(bytes).server.counters == outcome.server.counters);
  for (std::size_t size = 0; size < bytes.size(); ++size)
    CHECK_THROWS_AS(decode<Outcome>(bytes.substr(0, size)), DecodeError);
}
