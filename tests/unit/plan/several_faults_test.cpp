// Faults beside each other, beside other jobs, and between switches.

#include <set>

#include "base/text.hpp"
#include "simulated_fabric.hpp"
#include "support/catch.hpp"

namespace rdma_probe::plan {
namespace {

SimulatedFabric under_leaves(std::uint32_t leaves, std::uint32_t nodes_per_leaf, bool tell_slurm = true,
                             Addressing addressing = Addressing::routed_tcp, unsigned seed = 1) {
  SimulatedFabric fabric(leaves * nodes_per_leaf, 1, addressing, seed);
  fabric.add_switches(nodes_per_leaf, 0, tell_slurm);
  fabric.paths.spines = addressing == Addressing::infiniband ? 0 : 4;
  return fabric;
}

TEST_CASE("a dead link is named beside a slow NIC on either rail") {
  SimulatedFabric fabric(16, 2);
  const std::uint32_t rail = GENERATE(0, 1);
  fabric.links[{{2, 0}, {3, 0}}] = fabric.links[{{3, 0}, {2, 0}}] = 0;
  fabric.truth[7][rail].send_share = 0.5;
  CHECK(summaries(fabric.assess().findings) ==
        Lines{"link unreachable n2 nic0 n3 nic0", fmt::format("nic slow n7 nic{} send", rail)});
}

TEST_CASE("a slow link is named although its NICs have no other peer on their leaf") {
  SimulatedFabric fabric = under_leaves(4, 2, true, Addressing::routed);
  fabric.links[{{2, 0}, {3, 0}}] = 0.25;
  CHECK(summaries(fabric.assess().findings) == Lines{"link slow n2 nic0 n3 nic0 send"});
}

TEST_CASE("both NICs of a node are named in a few retests where one is slower than the other") {
  SimulatedFabric fabric(16, 2);
  fabric.truth[6][0].send_share = 0.15;
  fabric.truth[6][1].send_share = 0.4;
  CHECK(summaries(fabric.assess().findings) == Lines{"nic slow n6 nic0 send", "nic slow n6 nic1 send"});
  CHECK(fabric.elapsed_s < 10);
}

TEST_CASE("on one network, two dead parts between the same nodes are not taken for another order of cables") {
  SimulatedFabric fabric(10, 4, Addressing::flat);
  fabric.links[{{5, 2}, {6, 2}}] = fabric.links[{{6, 2}, {5, 2}}] = 0;
  fabric.truth[5][1].dead = true;
  CHECK(summaries(fabric.assess().findings) == Lines{"link unreachable n5 nic2 n6 nic2", "nic unreachable n5 nic1"});

  SimulatedFabric pair(2, 4, Addressing::flat);
  for (const std::uint32_t rail : {0, 2}) pair.links[{{0, rail}, {1, rail}}] = pair.links[{{1, rail}, {0, rail}}] = 0;
  CHECK(summaries(pair.assess().findings) ==
        Lines{"link unreachable n0 nic0 n1 nic0", "link unreachable n0 nic2 n1 nic2"});
}

TEST_CASE("a dead link is not taken for dead uplinks because other faults lie on its NICs' other links") {
  SimulatedFabric fabric = under_leaves(3, 2, false);
  for (const std::uint32_t leaf : {1, 2}) fabric.leaves_apart.insert({{0, 0, leaf}, {0, leaf, 0}});
  fabric.truth[2][0].dead = true;
  fabric.links = {{{{4, 0}, {5, 0}}, 0}, {{{5, 0}, {4, 0}}, 0}};
  CHECK(summaries(fabric.assess().findings) ==
        Lines{"link unreachable n4 nic0 n5 nic0", "nic unreachable n2 nic0", "switch unreachable n[0-1]"});
}

TEST_CASE("a bad cable is found although its leaf's first peer is congested") {
  SimulatedFabric fabric = under_leaves(4, 4, true, Addressing::routed);
  fabric.busy_leaves.insert({0, 2});
  fabric.paths.cables[{0, 0, 1}] = GENERATE(CableTruth{.small_mtu = true}, CableTruth{.share = 0.1});
  const RunRecord result = fabric.assess();
  REQUIRE(result.findings.size() == 1);
  CHECK(result.findings[0].nodes == "n[0-3]");
}

TEST_CASE("cards that all lose many packets are not healthy") {
  SimulatedFabric fabric(GENERATE(2, 8), 1);
  for (auto& node : fabric.truth) node[0].send_loss = 0.08;
  const RunRecord result = fabric.assess();
  REQUIRE(result.findings.size() == 1);
  CHECK(result.findings[0].code == Cause::lossy);
}

TEST_CASE("a slow cable is placed although its leaf's first peer has a dead one") {
  for (unsigned seed = 0; seed < 20; ++seed) {
    SimulatedFabric fabric = under_leaves(4, 4, false, Addressing::routed_tcp, seed);
    fabric.paths.cables = {{{0, 0, 1}, {.share = 0.1, .direction = Direction::send}}, {{0, 2, 3}, {.dead = true}}};
    std::set<std::string> places;
    const RunRecord result = fabric.assess();
    for (const Finding& finding : result.findings) places.insert(finding.nodes.value_or(""));
    CAPTURE(seed);
    CHECK(places == std::set<std::string>{"n[0-3]", "n[8-11]"});
  }
}

TEST_CASE("two late NICs among five are named, and not the one between them") {
  SimulatedFabric fabric(5, 1, Addressing::infiniband);
  fabric.truth[2][0].delay_us = fabric.truth[4][0].delay_us = 300;
  CHECK(summaries(fabric.assess().findings) == Lines{"nic high-latency n2 nic0", "nic high-latency n4 nic0"});
}

TEST_CASE("a lossy NIC that is alone on its leaf sends nobody to that leaf's cables") {
  for (unsigned seed = 0; seed < 10; ++seed) {
    SimulatedFabric fabric = under_leaves(6, 1, true, Addressing::routed, seed);
    fabric.paths.spines = 16;
    fabric.truth[1][0].send_loss = 0.07;
    CAPTURE(seed);
    CHECK(summaries(fabric.assess().findings) == Lines{"nic lossy n1 nic0 send"});
  }
}

TEST_CASE("with two nodes, no NIC is blamed for a peer that is slow on all of its own") {
  SimulatedFabric fabric(2, 4, Addressing::flat);
  for (NicTruth& truth : fabric.truth[1]) truth.receive_share = 0.22;
  fabric.truth[1][1].send_share = 0.33;
  const RunRecord result = fabric.assess();
  CHECK(result.verdict == Verdict::faulty);
  for (const Finding& finding : result.findings) CHECK((finding.kind == FindingKind::link || finding.node == "n1"));
}

TEST_CASE("any two leaves that cannot reach each other are found, and exclude avoids one of them") {
  for (std::uint32_t one = 0; one < 8; ++one) {
    for (std::uint32_t other = one + 1; other < 8; ++other) {
      SimulatedFabric fabric = under_leaves(8, 2, true, one % 2 == 0 ? Addressing::routed_tcp : Addressing::infiniband);
      fabric.leaves_apart = {{0, one, other}, {0, other, one}};
      const RunRecord result = fabric.assess();
      CAPTURE(one, other, summaries(result.findings));
      REQUIRE(result.findings.size() == 1);
      CHECK(result.findings[0].kind == FindingKind::network_switch);
      const auto is_out = [&](std::uint32_t leaf) {
        return result.nodes[2 * leaf].standing == NicStatus::bad &&
               result.nodes[2 * leaf + 1].standing == NicStatus::bad;
      };
      CHECK(is_out(one) != is_out(other));
    }
  }
}

TEST_CASE("other jobs that fill a leaf's uplinks accuse nothing, and hide no slow NIC elsewhere") {
  const Addressing addressing = GENERATE(Addressing::routed_tcp, Addressing::routed, Addressing::infiniband);
  SimulatedFabric fabric = under_leaves(4, GENERATE(1, 4), GENERATE(false, true), addressing);
  fabric.busy_leaves.insert({0, 1});
  const RunRecord result = fabric.assess();
  CHECK(summaries(result.findings) == no_lines);
  CHECK_THAT(join(summaries(result.warnings), "\n"), Mentions("congested"));
  if (fabric.nodes.size() < 16) return;
  fabric.truth[13][0].send_share = 0.3;
  CHECK(summaries(fabric.assess().findings) == Lines{"nic slow n13 nic0 send"});
}

TEST_CASE("a cable that is slow one way is named with its direction, and with no other cable's address") {
  const bool up = GENERATE(false, true);
  SimulatedFabric fabric = under_leaves(4, 4, GENERATE(false, true));
  fabric.paths.cables[{0, 2, 1}] = {.share = 0.1, .direction = up ? Direction::send : Direction::receive};
  const std::vector<Finding> findings = fabric.assess().findings;
  REQUIRE(findings.size() == 1);
  CHECK(findings[0].code == Cause::slow);
  CHECK(findings[0].direction == (up ? Direction::send : Direction::receive));
  CHECK(findings[0].hops == Lines{SimulatedPaths::address(2, 1, up)});
}

TEST_CASE("two bad cables are two findings, and a dead spine is one") {
  SimulatedFabric fabric = under_leaves(6, 4);
  fabric.paths.cables = {{{0, 1, 0}, {.share = 0.1}}, {{0, 4, 2}, {.loss = 0.05}}};
  CHECK(summaries(fabric.assess().findings) == Lines{"path lossy leaf4 n[16-19] both", "path slow leaf1 n[4-7] both"});
  fabric.paths.cables.clear();
  for (std::uint32_t leaf = 0; leaf < 6; ++leaf) fabric.paths.cables[{0, leaf, 3}].dead = true;
  CHECK(summaries(fabric.assess().findings) == Lines{"switch unreachable n[0-23]"});
}

TEST_CASE("two slow cables, which at first look like the spines' fault, do not hide a lossy one") {
  for (unsigned seed = 0; seed < 5; ++seed) {
    SimulatedFabric fabric = under_leaves(30, 32, true, Addressing::routed_tcp, seed);
    fabric.paths.spines = 8;
    const CableTruth slow{.share = 0.2, .direction = Direction::send};
    fabric.paths.cables = {{{0, 0, 1}, slow}, {{0, 4, 1}, {.loss = 0.02}}, {{0, 8, 5}, slow}};
    std::set<std::string> leaves;
    for (const Finding& finding : fabric.assess().findings) leaves.insert(finding.switch_name.value_or(""));
    CAPTURE(seed);
    CHECK(leaves == std::set<std::string>{"leaf0", "leaf4", "leaf8"});
  }
}

TEST_CASE("a cable that loses 2% is found under a leaf with one of the job's nodes") {
  for (unsigned seed = 0; seed < 100; ++seed) {
    SimulatedFabric fabric =
        under_leaves(4, 1, true, seed % 2 == 0 ? Addressing::routed_tcp : Addressing::routed, seed);
    fabric.paths.cables[{0, 2, 1}].loss = 0.02;
    const RunRecord result = fabric.assess();
    CAPTURE(seed, summaries(result.findings));
    REQUIRE(result.findings.size() == 1);
    CHECK(result.findings[0].nodes == "n2");
  }
}

TEST_CASE("a lossy cable is found although its first sweep showed only a stall") {
  SimulatedFabric fabric = under_leaves(4, 1, true, Addressing::routed);
  fabric.paths.cables[{0, 2, 1}].loss = 0.05;
  fabric.tamper = [](const Measurement& made, Outcome& outcome) {
    if (outcome.bandwidth_gbps) outcome.bandwidth_gbps = 390;
    if (made.retest && made.sweep.flow_count > 0) return;
    const bool lost = !std::exchange(outcome.client.counters, {}).empty();
    for (FlowResult& flow : outcome.flow_results) flow.bursts = {{390, 128}};
    if (lost && !outcome.flow_results.empty()) outcome.flow_results.back().bursts = {{}};
  };
  CHECK(summaries(fabric.assess().findings) == Lines{"path lossy leaf2 n2 both"});
}

TEST_CASE("a cable is named, without hops, where switches also hash the queue pair's number") {
  SimulatedFabric fabric = under_leaves(4, 4, true, Addressing::routed);
  fabric.paths.hashes_queue_pairs = true;
  fabric.paths.cables[{0, 2, 1}].share = 0.1;
  const std::vector<Finding> findings = fabric.assess().findings;
  REQUIRE(summaries(findings) == Lines{"path slow leaf2 n[8-11]"});
  CHECK(findings[0].hops == no_lines);
}

TEST_CASE("in a soak, a NIC that is cut for a moment is named beside a dead cable") {
  SimulatedFabric fabric = under_leaves(4, 4);
  fabric.paths.cables[{0, 2, 1}].dead = true;
  fabric.outages = {{{GENERATE(1U, 9U), 0}, 7, 1.5}};
  CHECK(summaries(fabric.assess({.mode = Mode::soak, .soak = SoakSettings{SoakPattern::permutation, 20}}).findings) ==
        Lines{fmt::format("nic intermittent n{} nic0", fabric.outages[0].nic.node), "path unreachable leaf2 n[8-11]"});
}

TEST_CASE("links that stay under the limit are not excused by others that creep over it") {
  SimulatedFabric fabric(17, 1);
  fabric.noise = 0.003;
  const std::vector<std::pair<std::uint32_t, std::uint32_t>> slow{{0, 3}, {1, 2},   {1, 5},   {3, 5},
                                                                  {3, 8}, {10, 11}, {12, 15}, {12, 16}};
  fabric.tamper = [&](const Measurement& made, Outcome& outcome) {
    const std::pair<std::uint32_t, std::uint32_t> ends = std::minmax(made.server.node, made.client.node);
    const auto place = std::find(slow.begin(), slow.end(), ends) - slow.begin();
    if (place < 8 && outcome.bandwidth_gbps) *outcome.bandwidth_gbps *= place < 6 ? 0.62 : made.retest ? 0.71 : 0.68;
  };
  const RunRecord result = fabric.assess({.mode = Mode::full});
  CHECK(result.findings.size() == 6);
  for (const Finding& finding : result.findings) CHECK(finding.kind == FindingKind::link);
}

TEST_CASE("a NIC at three quarters of its speed is found in a small job") {
  for (unsigned seed = 0; seed < 30; ++seed) {
    SimulatedFabric fabric(4 + seed % 6, 1, Addressing::subnet_per_rail, seed);
    fabric.truth[2][0].send_share = 0.75;
    CAPTURE(seed);
    CHECK(summaries(fabric.assess().findings) == Lines{"nic slow n2 nic0 send"});
  }
}

TEST_CASE("a rail that is slow everywhere is not healthy for lack of a line rate") {
  SimulatedFabric fabric(6, 2, Addressing::tcp);
  for (auto& node : fabric.truth) node[1].send_share = 0.4;
  CHECK(fabric.assess().verdict == Verdict::untested);
}

TEST_CASE("a slow link is found while the scan's own flows slow others down") {
  SimulatedFabric fabric(32, 1, Addressing::infiniband);
  fabric.add_switches(8);
  fabric.taper = 4;
  const Measurement across = [&] {
    const std::vector<Trial> trials = SimulatedFabric(fabric).assess().trials;
    return std::find_if(trials.begin(), trials.end(),
                        [&](const Trial& trial) {
                          return trial.outcome.bandwidth_gbps &&
                                 trial.measurement.client.node / 8 != trial.measurement.server.node / 8;
                        })
        ->measurement;
  }();
  fabric.links[{across.client, across.server}] = fabric.links[{across.server, across.client}] = 0.4;
  const auto [one, other] = std::minmax(across.client.node, across.server.node);
  CHECK(summaries(fabric.assess().findings) == Lines{fmt::format("link slow n{} nic0 n{} nic0 both", one, other)});
}

TEST_CASE("a node whose GPU paths are all broken is one finding") {
  SimulatedFabric fabric(4, 8);
  for (Inventory& node : fabric.nodes) node.proves_gpu_paths = true;
  fabric.for_each_nic([](InventoryNic& entry, NicRef) { entry.gpu_distance = PciDistance::pcie_switch; });
  fabric.tamper = [&](const Measurement& made, Outcome& outcome) {
    if (made.purpose == Purpose::gpu_path && made.client.node == 1) fail(outcome, FailureKind::broken);
  };
  CHECK(summaries(fabric.assess().findings) == Lines{"node broken-gpu-path n1"});
}

TEST_CASE("with paths at 0 not even a poor link is swept") {
  SimulatedFabric fabric = under_leaves(4, 4);
  fabric.truth[5][0].send_share = 0.2;
  fabric.truth[9][0].dead = true;
  std::size_t flows = 0;
  fabric.tamper = [&](const Measurement& made, Outcome&) { flows += made.sweep.flow_count; };
  CHECK(fabric.assess({.paths = 0}).findings.size() == 2);
  CHECK(flows == 0);
}

}  // namespace
}  // namespace rdma_probe::plan
