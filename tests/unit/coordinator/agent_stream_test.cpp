#include "coordinator/agent_stream.hpp"

#include <poll.h>

#include <map>
#include <thread>

#include "support/catch.hpp"

using namespace rdma_probe;
using namespace rdma_probe::coordinator;
using namespace rdma_probe::options;
using namespace rdma_probe::protocol;

namespace {

// Far more than are started at both ends at once.
constexpr std::uint32_t link_count = 200;

enum class Quirk { none, dies, hangs, resumes_once, resumes_always };

// Answers a start with a message, and the other end's message, or its end, with a result that names the NIC.
void play_agent(const Descriptor& socket, Quirk quirk) {
  Hello hello;
  hello.inventory.nics.assign(link_count, {Nic{.addresses = {{.text = "192.0.2.1"}}}});
  std::string out = greeting_line("-", Role::agent, "-");
  append_frame(out, FrameType::hello, 0, encode(hello));
  std::string in;
  std::map<std::uint32_t, Task> tasks;
  int starts = 0;
  for (bool greeted = false;;) {
    write_all(socket.get(), std::exchange(out, ""), Deadline(30s));
    if (!wait_for(socket.get(), POLLIN, Deadline(30s)) || read_some(socket.get(), in) == ReadStatus::closed) return;
    std::string_view bytes = in;
    greeted = greeted || take_line(bytes);
    while (const auto frame = take_frame(bytes)) {
      if (frame->type == FrameType::verdict || (frame->type == FrameType::start && quirk == Quirk::dies)) return;
      if (quirk == Quirk::hangs || frame->type == FrameType::heartbeat) continue;
      if (frame->type == FrameType::start) {
        tasks[frame->task] = decode<Task>(frame->payload);
        if (++starts == 1 ? quirk >= Quirk::resumes_once : quirk == Quirk::resumes_always)
          append_frame(out, FrameType::resumed, 0, "");
        append_frame(out, FrameType::relay, frame->task, "card");
      } else if (const auto task = tasks.extract(frame->task)) {
        Outcome outcome{.messages = task.mapped().nic, .duration_s = static_cast<double>(starts)};
        if (frame->type == FrameType::stop) outcome.failure = Failure{FailureKind::interrupted};
        append_frame(out, FrameType::result, frame->task, encode(outcome));
      }
    }
    in.erase(0, in.size() - bytes.size());
  }
}

std::vector<Outcome> check_links(std::uint32_t links, Side odd_side, Quirk quirk) {
  std::vector<std::jthread> agents;
  RunSettings settings;
  // Takes away the minute that any measurement is allowed.
  if (quirk == Quirk::hangs) settings.agent.bench.warmup_s = -70;
  Fleet fleet("", settings.agent);
  fleet.expect({"server", "client"});
  for (const Side side : both_sides) {
    auto ends = make_socket_pair();
    fleet.socket_server().adopt(std::move(ends.first), std::string(name_of(side)));
    agents.emplace_back([](Descriptor socket, Quirk own) { play_agent(socket, own); }, std::move(ends.second),
                        side == odd_side ? quirk : Quirk::none);
  }
  for (const Deadline deadline(30s); !fleet.complete() && !deadline.expired();) fleet.turn(100ms);
  const std::vector<Inventory> nodes = fleet.number_nodes({"server", "client"}, {});
  Progress progress;
  RunRecord evidence{nodes};
  timeline::Recorder recorder(evidence);
  Dispatcher dispatcher(fleet, nodes, settings, recorder);
  AgentStream stream(dispatcher, nodes, settings, progress);
  for (std::uint32_t nic = 0; nic < links; ++nic)
    stream.submit({{.server = {0, nic}, .client = {1, nic}, .purpose = Purpose::reach}});
  while (stream.collect(evidence.trials)) continue;
  std::vector<Outcome> outcomes(evidence.trials.size());
  for (Trial& trial : evidence.trials) outcomes.at(trial.measurement.server.nic) = std::move(trial.outcome);
  fleet.announce(0);
  return outcomes;
}

}  // namespace

TEST_CASE("each measurement of many gets its own outcome") {
  const std::vector<Outcome> outcomes = check_links(link_count, Side::client, Quirk::none);
  REQUIRE(outcomes.size() == link_count);
  for (std::uint32_t nic = 0; nic < link_count; ++nic) {
    CHECK_FALSE(outcomes[nic].failure);
    CHECK(outcomes[nic].messages == nic);
  }
}

TEST_CASE(
    "an agent that dies among many measurements is blamed for them all, whether or not its peer had been started") {
  const Side dying = GENERATE(Side::client, Side::server);
  for (const Outcome& outcome : check_links(link_count, dying, Quirk::dies)) {
    const Failure failure = outcome.failure.value_or(Failure{});
    CHECK(failure.kind == FailureKind::agent_lost);
    CHECK(failure.side == dying);
  }
}

TEST_CASE("of two ends that wait for each other, the one that hung is named") {
  const Side hanging = GENERATE(Side::client, Side::server);
  const Failure failure = check_links(1, hanging, Quirk::hangs).at(0).failure.value_or(Failure{});
  CHECK(failure.kind == FailureKind::agent_lost);
  CHECK(failure.side == hanging);
}

TEST_CASE("a measurement during which either end was suspended is made again, but not for ever") {
  const Side suspended = GENERATE(Side::client, Side::server);
  const Outcome second_attempt = check_links(1, suspended, Quirk::resumes_once).at(0);
  CHECK_FALSE(second_attempt.failure);
  CHECK(second_attempt.duration_s == 2);
  const Failure failure = check_links(1, suspended, Quirk::resumes_always).at(0).failure.value_or(Failure{});
  CHECK(failure.kind == FailureKind::interrupted);
}
