// Poor results that something other than the NIC may explain.

#include "base/text.hpp"
#include "report/standing.hpp"
#include "simulated_fabric.hpp"
#include "support/catch.hpp"

namespace rdma_probe::plan {
namespace {

void slow_down(Outcome& outcome, double share) {
  if (outcome.bandwidth_gbps) *outcome.bandwidth_gbps *= share;
}

TEST_CASE("a NIC at 30% that is limited, busy or unconfirmed is unknown, and the run untested") {
  SimulatedFabric fabric(8, 1);
  const auto untested_for = [&] {
    const RunRecord result = fabric.assess();
    CHECK(result.verdict == Verdict::untested);
    for (const auto& [nic, status] : statuses(result)) CHECK((status == NicStatus::unknown) == (nic.node == 3));
    return summaries(result.warnings);
  };
  fabric.tamper = [](const Measurement& made, Outcome& outcome) {
    if (made.client.node == 3) slow_down(outcome, 0.3), outcome.client.limit = Limit::remote_numa;
  };
  CHECK(untested_for() == Lines{"nic limited n3 nic0 send"});
  // Whatever slows the retests slows the good links beside them too.
  fabric.tamper = [](const Measurement& made, Outcome& outcome) {
    if (made.client.node == 3 || made.retest) slow_down(outcome, 0.3);
  };
  CHECK_THAT(join(untested_for(), "\n"), Mentions("nic unconfirmed n3 nic0 send"));
  fabric.tamper = {};
  fabric.truth[3][0].foreign_gbps = 270;
  CHECK(untested_for() == Lines{"nic busy n3 nic0 both"});
}

TEST_CASE("another job's bursts never convict a NIC, on host or on GPU memory") {
  const bool gpu_memory = GENERATE(false, true);
  for (unsigned seed = 0; seed < 100; ++seed) {
    SimulatedFabric fabric(2 + seed % 7, 2, Addressing::subnet_per_rail, seed);
    fabric.truth[1][0].foreign_gbps = 270;
    fabric.truth[1][0].foreign_chance = seed % 2 == 0 ? 0.85 : 1;
    const RunRecord result = fabric.assess({.gpu_memory = gpu_memory});
    CAPTURE(seed);
    REQUIRE(summaries(result.findings) == no_lines);
    if (seed % 2 == 1) REQUIRE(result.verdict == Verdict::untested);
  }
}

TEST_CASE("beside another job, a few results that escape a NIC's losses do not make it good") {
  int healthy_runs = 0;
  for (unsigned seed = 0; seed < 200; ++seed) {
    SimulatedFabric fabric(2, 2, Addressing::tcp, seed);
    std::mt19937 random(seed);
    fabric.tamper = [&](const Measurement& made, Outcome& outcome) {
      if (!outcome.bandwidth_gbps || made.client.nic == 0) return;
      constexpr int packets = 40;
      outcome.duration_s = packets * 4096 * 8 / (*outcome.bandwidth_gbps * 1e9);
      std::uint64_t& lost = outcome.client.counters["retrans_pkts"] = made.retest ? 0 : 2;
      for (int packet = 0; packet < packets; ++packet) lost += random() % 100 < 5 ? 1 : 0;
      if (made.retest) outcome.client.foreign_gbps = outcome.server.foreign_gbps = *outcome.bandwidth_gbps;
    };
    const RunRecord result = fabric.assess();
    REQUIRE(summaries(result.findings) == no_lines);
    healthy_runs += result.verdict == Verdict::healthy ? 1 : 0;
  }
  CHECK(healthy_runs == 0);
}

TEST_CASE("a rate that was only estimated beside other traffic is neither a yardstick for retests nor printed") {
  SimulatedFabric fabric(GENERATE(2, 3, 6), 1, GENERATE(Addressing::tcp, Addressing::subnet_per_rail));
  // The other job is gone while our span is timed, so the two rates add up to more than the link carries.
  std::size_t busy_looks = 0;
  fabric.tamper = [&](const Measurement& made, Outcome& outcome) {
    if (!outcome.bandwidth_gbps || (made.retest && fabric.looks >= busy_looks)) return;
    outcome.client.foreign_gbps = outcome.server.foreign_gbps = 0.8 * *outcome.bandwidth_gbps;
  };
  const RunRecord briefly = fabric.assess();
  CHECK(summaries(briefly.findings) == no_lines);
  CHECK(briefly.verdict == Verdict::healthy);

  busy_looks = SIZE_MAX;
  const RunRecord always = fabric.assess();
  CHECK(always.verdict == Verdict::untested);
  REQUIRE(!always.warnings.empty());
  for (const Finding& warning : always.warnings) CHECK_THAT(warning.reason, !Mentions("similar links"));
}

TEST_CASE("retests on host memory in a run on GPU memory are marked as retests") {
  SimulatedFabric fabric(6, 1);
  fabric.truth[1][0].send_share = 0.5;
  const Trial last = fabric.assess({.gpu_memory = true}).trials.back();
  CHECK(last.measurement.purpose == Purpose::host_baseline);
  CHECK(last.measurement.retest);
}

TEST_CASE("a retest with more in flight is held to what good NICs reach with as much") {
  SimulatedFabric fabric(GENERATE(4, 5, 6, 16), GENERATE(2, 3, 8));
  fabric.noise = 0.005;
  fabric.tamper = [](const Measurement& made, Outcome& outcome) {
    slow_down(outcome, (made.qps == 1 ? 0.8 : 1) * (made.client == NicRef{2, 0} ? 0.78 : 1));
  };
  CHECK(summaries(fabric.assess().findings) == Lines{"nic slow n2 nic0 send"});
}

TEST_CASE("a NIC whose fault comes and goes is never blamed on a peer") {
  int named = 0;
  for (unsigned seed = 0; seed < 100; ++seed) {
    SimulatedFabric fabric(8, 1, Addressing::subnet_per_rail, seed);
    fabric.truth[3][0] = {.send_share = 0.3, .receive_share = 0.3, .fault_chance = 0.9};
    const Lines found = summaries(fabric.assess().findings);
    for (const std::string& line : found) REQUIRE_THAT(line, Mentions("n3 nic0"));
    named += found.empty() ? 0 : 1;
  }
  CHECK(named >= 90);
}

TEST_CASE("hosts that are busy by fits, and so multiply the latency, accuse no NIC") {
  int accusing_runs = 0;
  for (unsigned seed = 0; seed < 1000; ++seed) {
    SimulatedFabric fabric(3 + seed % 4, 1, Addressing::tcp, seed);
    std::mt19937 random(seed);
    fabric.tamper = [&](const Measurement&, Outcome& outcome) {
      const double us = random() % 100 < seed % 90 ? 400 : 9;
      if (outcome.latency_us) outcome.latency_us = LatencyFigures{.min = us, .median = us, .mean = us};
    };
    accusing_runs += fabric.assess().findings.empty() ? 0 : 1;
  }
  CHECK(accusing_runs <= 1);
}

TEST_CASE("where a node answers ARP on the wrong NIC, the setting is named and no NIC") {
  SimulatedFabric fabric(GENERATE(2, 5), 2, Addressing::flat);
  for (InventoryNic& entry : fabric.nodes[1].nics) entry.answers_any_arp = true;
  const RunRecord lucky = fabric.assess();
  CHECK(lucky.verdict == Verdict::healthy);
  CHECK(summaries(lucky.warnings) == Lines{"node misconfigured n1"});
  fabric.truth[1][1].dead = true;
  const RunRecord result = fabric.assess();
  REQUIRE(summaries(result.findings) == Lines{"node misconfigured n1"});
  CHECK_THAT(result.findings[0].reason, Mentions("n1 nic1"));
  CHECK_THAT(result.findings[0].next_step.value_or(""), Mentions("arp_ignore=1"));
}

TEST_CASE("a default run on two nodes finds a fault in either direction") {
  SimulatedFabric fabric(2, 0);
  fabric.add_rail(Addressing::subnet_per_rail, GENERATE(as<std::optional<double>>{}, 400, std::nullopt));
  const std::uint32_t sender = GENERATE(0, 1);
  fabric.truth[sender][0].send_share = 0.4;
  const RunRecord result = fabric.assess();
  REQUIRE(summaries(result.findings) == Lines{"link slow n0 nic0 n1 nic0 send"});
  CHECK(result.findings[0].node == fabric.nodes[sender].name);
}

TEST_CASE("every warning is kept") {
  SimulatedFabric fabric(64, 1);
  for (std::uint32_t node = 0; node < 20; ++node) fabric.nic(node, 0).mtu_bytes = 1024;
  CHECK(fabric.assess().warnings.size() == 20);
}

TEST_CASE("the nodes to exclude are the fewest that avoid the faults, and none where nothing does") {
  SimulatedFabric fabric(8, 2);
  const auto excluded = [&] { return report::exclude_list(fabric.assess()); };
  fabric.tamper = [](const Measurement& made, Outcome& outcome) {
    if (joins(made, {2, 0}, {3, 0}) || joins(made, {3, 1}, {4, 1})) fail(outcome, FailureKind::unreachable);
  };
  CHECK(excluded() == "n3");
  for (auto& node : fabric.truth) node[1].dead = true;
  CHECK(excluded().empty());
}

TEST_CASE("the record has each node's standing, which no reader works out again") {
  SimulatedFabric fabric(6, 2);
  fabric.truth[1][0].dead = true;
  fabric.nodes[4].absence = Absence{"no-agent", "it never came"};
  RunRecord result = fabric.assess();
  result.findings.clear();
  const RunRecord saved = saved_and_read(result);
  CHECK(saved.nodes_standing(NicStatus::bad) == Lines{"n1"});
  CHECK(saved.nodes_standing(NicStatus::unknown) == Lines{"n4"});
  CHECK(saved.nodes_standing(NicStatus::good) == Lines{"n0", "n2", "n3", "n5"});

  // No choice of nodes avoids a dead rail.
  for (auto& node : fabric.truth) node[0].dead = true;
  CHECK(fabric.assess().nodes_standing(NicStatus::unknown).size() == 6);
}

}  // namespace
}  // namespace rdma_probe::plan
