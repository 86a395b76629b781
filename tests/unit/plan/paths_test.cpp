// Cables between switches, on a simulated fabric with equal-cost paths.

#include "simulated_fabric.hpp"
#include "support/catch.hpp"

namespace rdma_probe::plan {
namespace {

struct CableFault {
  const char* code;
  CableTruth truth;
};
const std::array<CableFault, 4> cable_faults{{{"unreachable", {.dead = true}},
                                              {"lossy", {.loss = 0.05}},
                                              {"slow", {.share = 0.1}},
                                              {"small-mtu", {.small_mtu = true}}}};

SimulatedFabric leaf_spine(std::uint32_t leaves, std::uint32_t spines, std::uint32_t nodes_per_leaf, unsigned seed,
                           bool tell_slurm = true, Addressing addressing = Addressing::routed) {
  SimulatedFabric fabric(leaves * nodes_per_leaf, 1, addressing, seed);
  fabric.add_switches(nodes_per_leaf, 0, tell_slurm);
  fabric.paths.spines = spines;
  return fabric;
}

bool has_cable(const Finding& finding, std::uint32_t leaf, std::uint32_t spine) {
  const std::vector<std::string> hops = finding.hops.value_or(std::vector<std::string>());
  return std::any_of(hops.begin(), hops.end(),
                     [&](const std::string& hop) { return hop.starts_with(fmt::format("10.{}.{}.", leaf, spine)); });
}

std::ptrdiff_t count_path_retests(const RunRecord& result) {
  return std::count_if(result.checks.begin(), result.checks.end(), [](const Trial& trial) {
    return trial.measurement.retest && trial.measurement.purpose == Purpose::path;
  });
}

TEST_CASE("one bad cable among 32 leaves and 16 spines is named in 99% of runs, and no NIC ever is", "[.rates]") {
  constexpr unsigned runs = 200;
  unsigned named = 0;
  for (unsigned seed = 0; seed < runs; ++seed) {
    const CableFault& fault = cable_faults[seed % 4];
    const std::uint32_t leaf = seed * 7 % 32;
    const std::uint32_t spine = seed * 5 % 16;
    SimulatedFabric fabric =
        leaf_spine(32, 16, 4, seed, seed / 4 % 2 == 0, seed / 8 % 2 == 0 ? Addressing::routed : Addressing::routed_tcp);
    fabric.paths.cables[{0, leaf, spine}] = fault.truth;
    const std::vector<Finding> findings = fabric.assess().findings;
    CAPTURE(seed, summaries(findings));
    for (const Finding& finding : findings) REQUIRE(finding.kind == FindingKind::path);
    const bool right = findings.size() == 1 && findings[0].nodes == fmt::format("n[{}-{}]", 4 * leaf, 4 * leaf + 3) &&
                       (fault.truth.dead || has_cable(findings[0], leaf, spine));
    named += right ? 1 : 0;
  }
  CHECK(named >= runs * 99 / 100);
}

TEST_CASE("each kind of bad cable has its code, and needs no answer from the routers") {
  for (const CableFault& fault : cable_faults) {
    SimulatedFabric fabric = leaf_spine(4, 4, 4, 1, true, Addressing::routed_tcp);
    fabric.paths.cables[{0, 2, 1}] = fault.truth;
    fabric.paths.routers_answer = false;
    const RunRecord result = fabric.assess();
    REQUIRE(summaries(result.findings) == Lines{fmt::format("path {} leaf2 n[8-11]", fault.code)});
    CHECK(result.findings[0].hops == std::vector<std::string>());
    for (const auto& selected : statuses(result)) CHECK(selected.second == NicStatus::good);
  }
}

TEST_CASE("a bad NIC behind a bad cable is named too") {
  for (unsigned seed = 0; seed < 24; ++seed) {
    SimulatedFabric fabric = leaf_spine(4, 4, 4, seed, true, Addressing::routed_tcp);
    fabric.paths.cables[{0, 2, 1}] = cable_faults[seed % 3].truth;
    const std::uint32_t node = seed * 5 % 16;
    const bool dead = seed % 2 == 0;
    fabric.truth[node][0].dead = dead;
    fabric.truth[node][0].send_share = 0.5;
    CAPTURE(seed);
    CHECK(summaries(fabric.assess().findings) ==
          Lines{fmt::format("nic {} n{} nic0{}", dead ? "unreachable" : "slow", node, dead ? "" : " send"),
                fmt::format("path {} leaf2 n[8-11]{}", cable_faults[seed % 3].code, seed % 3 == 0 ? "" : " both")});
  }
}

TEST_CASE("collisions of the sweep's own flows are no fault") {
  for (unsigned seed = 0; seed < 200; ++seed) {
    SimulatedFabric fabric = leaf_spine(2 + seed % 7, 4, 1 + seed % 4, seed, seed % 2 == 0);
    fabric.paths.collision_chance = 0.1 * (seed % 8);
    const RunRecord result = fabric.assess();
    CAPTURE(seed, summaries(result.warnings));
    REQUIRE(summaries(result.findings) == no_lines);
    REQUIRE(result.verdict == Verdict::healthy);
  }
}

TEST_CASE("flows that the first sweeps stalled for each other cost a few retests at most") {
  for (unsigned seed = 0; seed < 40; ++seed) {
    const auto count_retests = [&](bool stalls) {
      SimulatedFabric fabric = leaf_spine(4, 4, 4, seed, false, Addressing::routed_tcp);
      fabric.paths.cables[{0, 1, 2}] = {.share = 0.1};
      fabric.paths.cables[{0, 3, 0}] = {.dead = true};
      fabric.tamper = [&](const Measurement& made, Outcome& outcome) {
        for (FlowResult& flow : outcome.flow_results) {
          if (stalls && !made.retest && !flow.bursts.empty() && flow.bursts[0].gbps < 50 && flow.label % 2 == 0)
            flow.bursts = {{}};
        }
      };
      const RunRecord result = fabric.assess();
      CHECK(summaries(result.findings) == Lines{"path slow n[4-7] both", "path unreachable n[12-15]"});
      return count_path_retests(result);
    };
    CAPTURE(seed);
    CHECK(count_retests(true) <= count_retests(false) + 3);
  }
}

TEST_CASE("a NIC's paths are no longer retested once all its flows lose packets") {
  for (unsigned seed = 0; seed < 100; ++seed) {
    SimulatedFabric fabric = leaf_spine(8, 4, 1, seed, false, Addressing::routed_tcp);
    fabric.truth[3][0].send_loss = 0.05;
    // In the first sweep, most flows escape the losses.
    fabric.tamper = [](const Measurement& made, Outcome& outcome) {
      for (FlowResult& flow : outcome.flow_results) {
        if (made.retest || flow.label % 4 == 0) continue;
        for (Burst& burst : flow.bursts) burst = {400, burst.packets};
      }
    };
    const RunRecord result = fabric.assess();
    CAPTURE(seed);
    CHECK(summaries(result.findings) == Lines{"nic lossy n3 nic0 send"});
    CHECK(count_path_retests(result) <= 4);
  }
}

TEST_CASE("two nodes cannot tell on which side a bad path is, and no NIC or link is named") {
  for (unsigned seed = 0; seed < 30; ++seed) {
    SimulatedFabric fabric = leaf_spine(2, 4, 1, seed, false, Addressing::routed_tcp);
    fabric.paths.cables[{0, 1, 1}] = cable_faults[seed % 3].truth;
    CAPTURE(seed);
    CHECK(summaries(fabric.assess().findings) == Lines{fmt::format("path {} n[0-1]", cable_faults[seed % 3].code)});
  }
}

TEST_CASE("the sweep runs on routed Ethernet, and elsewhere only when paths asks for it") {
  const auto swept_flows = [](Addressing addressing, std::optional<std::uint16_t> paths) {
    SimulatedFabric fabric(2, 1, addressing);
    std::size_t flows = 0;
    for (const Trial& trial : fabric.assess({.paths = paths}).checks) flows += trial.outcome.flow_results.size();
    return flows;
  };
  CHECK(swept_flows(Addressing::routed, std::nullopt) >= 128);
  CHECK(swept_flows(Addressing::routed, 0) == 0);
  CHECK(swept_flows(Addressing::subnet_per_rail, std::nullopt) == 0);
  CHECK(swept_flows(Addressing::subnet_per_rail, 9) >= 9);
  CHECK(swept_flows(Addressing::infiniband, 9) == 0);
}

}  // namespace
}  // namespace rdma_probe::plan
