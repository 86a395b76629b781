#include "coordinator/schedule.hpp"

#include <random>
#include <set>

#include "coordinator/merge_ends.hpp"
#include "coordinator/reach_queue.hpp"
#include "support/catch.hpp"

using namespace rdma_probe;
using namespace rdma_probe::coordinator;

TEST_CASE("a schedule runs everything once, within the NICs, the cores and the cap") {
  std::mt19937 random(4);
  const auto pick = [&](std::uint32_t count) { return static_cast<std::uint32_t>(random() % count); };
  for (int trial = 0; trial < 100; ++trial) {
    const std::vector<std::uint32_t> cores{2 + pick(2), 2 + pick(2), 2, 8};
    const std::uint32_t cap = 1 + pick(6);
    std::vector<Schedule::Need> needs(40);
    for (auto& need : needs) {
      const auto parts = static_cast<std::uint8_t>(1 << pick(4));
      need = {{pick(4), pick(3)}, {pick(4), pick(3)}, parts, static_cast<std::uint8_t>(parts * pick(2))};
    }
    Schedule schedule(needs, cores, cap);
    std::vector<std::size_t> running;
    std::set<std::size_t> started;
    bool within_limits = true;
    do {
      while (const auto next = schedule.start_next()) {
        within_limits &= started.insert(*next).second;
        running.push_back(*next);
      }
      std::set<NicRef> nics;
      std::vector<std::uint32_t> busy(4);
      for (const std::size_t index : running) {
        const auto& need = needs[index];
        for (const NicRef end : std::set{need.client, need.server}) within_limits &= nics.insert(end).second;
        within_limits &=
            (busy[need.client.node] += need.client_parts) <= cores[need.client.node] * Schedule::whole_core;
        within_limits &=
            (busy[need.server.node] += need.server_parts) <= cores[need.server.node] * Schedule::whole_core;
      }
      within_limits &= running.size() <= cap;
      const auto ending = running.begin() + pick(running.size());
      schedule.finish(*ending);
      running.erase(ending);
    } while (started.size() < needs.size());
    REQUIRE(within_limits);
  }
}

TEST_CASE("reach checks between all nodes run once each, and only so many on a node") {
  constexpr std::uint32_t nodes = 48;
  std::vector<ReachQueue::Ends> checks;
  for (std::uint32_t client = 0; client < nodes; ++client) {
    for (std::uint32_t server = 0; server < client; ++server) checks.insert(checks.end(), 8, {client, server});
  }
  ReachQueue queue(checks, nodes);
  std::mt19937 random(5);
  std::vector<std::size_t> running;
  std::vector<int> starts(checks.size());
  std::vector<std::uint32_t> threads(nodes);
  std::uint32_t most_threads = 0;
  for (;;) {
    while (const auto next = queue.start_next()) {
      ++starts[running.emplace_back(*next)];
      most_threads =
          std::max({most_threads, ++threads[checks[*next].client_node], ++threads[checks[*next].server_node]});
    }
    if (running.empty()) break;
    std::swap(running[random() % running.size()], running.back());
    --threads[checks[running.back()].client_node];
    --threads[checks[running.back()].server_node];
    queue.finish(running.back());
    running.pop_back();
  }
  CHECK(most_threads == ReachQueue::most_checks_per_node);
  CHECK(std::count(starts.begin(), starts.end(), 1) == std::ssize(starts));
}

TEST_CASE("two ends make one outcome") {
  const auto failed = [](FailureKind kind) { return Outcome{.failure = Failure{kind}}; };
  const Outcome measured{.bandwidth_gbps = 10};
  CHECK_FALSE(merge_ends(measured, failed(FailureKind::broken), Figures::clients).failure);
  CHECK(merge_ends(measured, measured, Figures::summed).bandwidth_gbps == 20);
  // Half of a bidirectional figure, or one over bad data, is a wrong number.
  CHECK_FALSE(merge_ends(measured, failed(FailureKind::broken), Figures::summed).bandwidth_gbps);
  CHECK_FALSE(merge_ends(measured, failed(FailureKind::corrupt), Figures::clients).bandwidth_gbps);
  const Outcome lost = merge_ends(failed(FailureKind::broken), failed(FailureKind::agent_lost), Figures::clients);
  CHECK(lost.failure.value_or(Failure{}).kind == FailureKind::agent_lost);
}

TEST_CASE("one core carries eight NICs that each need an eighth of it") {
  std::vector<Schedule::Need> needs;
  for (std::uint32_t nic = 0; nic < 9; ++nic) needs.push_back({{0, nic}, {1, nic}, 1});
  Schedule schedule(needs, {1, 1}, std::nullopt);
  int started = 0;
  while (schedule.start_next()) ++started;
  CHECK(started == 8);
}

TEST_CASE("a measurement in both directions gives each its own figure, and its sender's counters") {
  const Outcome client{.bandwidth_gbps = 10, .client = {.counters = {{"a", 1}}}};
  Outcome back{.bandwidth_gbps = 4, .server = {.counters = {{"b", 2}}}};
  Outcome forth = merge_ends(client, back, Figures::each_way);
  split_duplex(forth, back);
  CHECK(forth.bandwidth_gbps == 10);
  CHECK(back.bandwidth_gbps == 4);
  CHECK(forth.client.counters.contains("a"));
  CHECK(back.client.counters.contains("b"));
  CHECK(forth.server.counters.size() + back.server.counters.size() == 0);
}
