#include "coordinator/schedule.hpp"

#include <random>
#include <set>

#include "coordinator/merge_ends.hpp"
#include "support/catch.hpp"

using namespace rdma_probe;
using namespace rdma_probe::coordinator;

namespace {

std::vector<Inventory> nodes_with(const std::vector<std::uint32_t>& cores, std::size_t nic_count, const Nic& nic = {}) {
  std::vector<Inventory> nodes;
  nodes.reserve(cores.size());
  for (const std::uint32_t count : cores)
    nodes.push_back({.cores = count, .nics = std::vector(nic_count, InventoryNic{nic})});
  return nodes;
}

bool disturb_each_other(const Planned& one, const Planned& other) {
  const Measurement& ours = one.measurement;
  const Measurement& theirs = other.measurement;
  for (const NicRef end : {ours.server, ours.client}) {
    for (const NicRef their_end : {theirs.server, theirs.client}) {
      const bool needs_the_node = ours.retest || theirs.retest || ours.engine() != theirs.engine();
      if (end == their_end || (needs_the_node && end.node == their_end.node)) return true;
    }
  }
  return one.cables[0].id == other.cables[0].id && (one.cables[0].alone || other.cables[0].alone);
}

}  // namespace

TEST_CASE(
    "a schedule runs everything once and in its time, within the NICs, the nodes, the cores, the cables and the cap") {
  std::mt19937 random(4);
  const auto pick = [&](std::uint32_t count) { return static_cast<std::uint32_t>(random() % count); };
  const options::RunSettings settings;
  for (int trial = 0; trial < 100; ++trial) {
    const std::vector<Inventory> nodes = nodes_with({1 + pick(2), 2 + pick(2), 2, 8}, 3);
    const std::uint32_t cap = 1 + pick(6);
    Schedule schedule(nodes, settings);
    std::vector<Schedule::Id> running;
    std::set<Schedule::Id> started;
    bool within_limits = true;
    for (double now_s = 0; schedule.next_id() < 40 || !schedule.empty(); ++now_s) {
      for (std::uint32_t count = pick(4); count > 0 && schedule.next_id() < 40; --count) {
        schedule.add(
            {.measurement = {{pick(4), pick(3)}, {pick(4), pick(3)}, pick(3) == 0 ? Test::read_lat : Test::write_bw},
             .cables = {{pick(3), pick(5) == 0}},
             .max_concurrent = cap,
             .not_before_s = now_s + pick(2) * pick(9)});
      }
      while (const auto next = schedule.start_next(now_s)) {
        within_limits &= started.insert(*next).second && schedule[*next].not_before_s <= now_s;
        for (const Schedule::Id other : running) within_limits &= !disturb_each_other(schedule[*next], schedule[other]);
        running.push_back(*next);
      }
      std::vector<std::uint32_t> busy(nodes.size());
      for (const Schedule::Id id : running) {
        const std::uint32_t node = schedule[id].measurement.client.node;
        within_limits &= ++busy[node] <= nodes[node].cores && running.size() <= cap;
      }
      REQUIRE(now_s < 1000);
      if (running.empty()) continue;
      const auto ending = running.begin() + pick(running.size());
      schedule.finish(*ending);
      running.erase(ending);
    }
    REQUIRE((within_limits && started.size() == 40));
  }
}

TEST_CASE("nothing starts on the nodes of a retest") {
  const std::vector<Inventory> nodes = nodes_with({8, 8, 8}, 2);
  const options::RunSettings settings;
  Schedule schedule(nodes, settings);
  schedule.add({{.server = {0, 0}, .client = {1, 0}, .retest = true}});
  schedule.add({{.server = {0, 1}, .client = {2, 1}}});
  CHECK(schedule.start_next(0) == 0U);
  CHECK_FALSE(schedule.start_next(0));
  schedule.finish(0);
  CHECK(schedule.start_next(0) == 1U);
}

TEST_CASE("reach checks between all nodes run once each, and only so many on a node") {
  const std::vector<Inventory> nodes = nodes_with(std::vector<std::uint32_t>(48, 1), 1);
  const options::RunSettings settings;
  Schedule schedule(nodes, settings);
  for (std::uint32_t client = 0; client < nodes.size(); ++client) {
    for (std::uint32_t each = 0; each < 8 * client; ++each)
      schedule.add({{.server = {each / 8}, .client = {client}, .purpose = Purpose::reach}});
  }
  std::mt19937 random(5);
  std::vector<Schedule::Id> running;
  std::vector<int> starts(schedule.next_id());
  std::vector<std::uint32_t> threads(nodes.size());
  std::uint32_t most_threads = 0;
  while (!schedule.empty()) {
    while (const auto next = schedule.start_next(0)) {
      ++starts[running.emplace_back(*next)];
      schedule[*next].visit_ends([&](NicRef end, Side) { most_threads = std::max(most_threads, ++threads[end.node]); });
    }
    std::swap(running.at(random() % running.size()), running.back());
    schedule[running.back()].visit_ends([&](NicRef end, Side) { --threads[end.node]; });
    schedule.finish(running.back());
    running.pop_back();
  }
  CHECK(most_threads == Schedule::most_checks_per_node);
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
  const std::vector<Inventory> nodes = nodes_with({1, 1}, 9, {.kind = NicKind::infiniband, .rate_gbps = 400});
  const options::RunSettings settings;
  Schedule schedule(nodes, settings);
  for (std::uint32_t nic = 0; nic < 9; ++nic)
    schedule.add({{.server = {0, nic}, .client = {1, nic}, .size_bytes = 65536}});
  int started = 0;
  while (schedule.start_next(0)) ++started;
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
