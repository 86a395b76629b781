#include "base/text.hpp"
#include "simulated_fabric.hpp"
#include "support/catch.hpp"

namespace rdma_probe::plan {
namespace {

Lines findings_of(SimulatedFabric& fabric, const PlanSettings& settings = {}) {
  const RunRecord result = fabric.assess(settings);
  CHECK(fabric.disturbed_retests == 0);
  CHECK(fabric.measurements_known_dead == 0);
  CHECK((result.verdict == Verdict::faulty) == !result.findings.empty());
  return summaries(result.findings);
}

// Links shaped to one rate, on devices that state none.
SimulatedFabric shaped_lab(std::uint32_t node_count, Addressing addressing, unsigned seed = 1) {
  SimulatedFabric fabric(node_count, 0, addressing, seed);
  fabric.add_rail(addressing, std::nullopt);
  fabric.add_rail(addressing, std::nullopt);
  return fabric;
}

void scale_bandwidth(Outcome& outcome, double share) {
  if (outcome.bandwidth_gbps) *outcome.bandwidth_gbps *= share;
}

TEST_CASE("each kind of bad NIC is named exactly, and no peer with it") {
  const std::uint32_t node_count = GENERATE(3, 4, 5, 64);
  const Addressing addressing = GENERATE(Addressing::subnet_per_rail, Addressing::flat, Addressing::tcp);
  SimulatedFabric fabric =
      GENERATE(false, true) ? shaped_lab(node_count, addressing) : SimulatedFabric(node_count, 2, addressing);
  CAPTURE(node_count, addressing);
  const auto with = [&](NicTruth truth) {
    truth.network = fabric.truth[2][1].network;
    fabric.truth[2][1] = truth;
    return findings_of(fabric);
  };
  CHECK(with({.send_share = 0.5}) == Lines{"nic slow n2 nic1 send"});
  CHECK(with({.receive_share = 0.5}) == Lines{"nic slow n2 nic1 receive"});
  CHECK(with({.send_share = 0.5, .receive_share = 0.5}) == Lines{"nic slow n2 nic1 both"});
  CHECK(with({.send_loss = 0.02}) == Lines{"nic lossy n2 nic1 send"});
  CHECK(with({.delay_us = 500}) == Lines{"nic high-latency n2 nic1"});
  CHECK(with({.dead = true}) == Lines{"nic unreachable n2 nic1"});
}

TEST_CASE("a NIC at three quarters of its speed is named as often as the manual says, and never a peer", "[.rates]") {
  const auto [node_count, most_missed] = GENERATE(table<std::uint32_t, int>({{3, 40}, {4, 10}, {5, 18}, {64, 0}}));
  int missed = 0;
  for (unsigned seed = 0; seed < 200; ++seed) {
    SimulatedFabric fabric = shaped_lab(node_count, Addressing::flat, seed);
    fabric.truth[1][1].send_share = fabric.truth[1][1].receive_share = 0.75;
    const Lines found = summaries(fabric.assess().findings);
    CAPTURE(node_count, seed, found);
    for (const std::string& line : found) REQUIRE_THAT(line, Mentions("n1 nic1"));
    missed += found != Lines{"nic slow n1 nic1 both"};
  }
  CHECK(missed <= most_missed);
}

TEST_CASE("a NIC that is good once by luck is still named, and not its links") {
  SimulatedFabric fabric(GENERATE(4, 12), 1);
  std::set<bool> lucky_ways;
  fabric.tamper = [&](const Measurement& made, Outcome& outcome) {
    if (!outcome.bandwidth_gbps || (made.client.node != 2 && made.server.node != 2)) return;
    if (!made.retest || !lucky_ways.insert(made.client.node == 2).second) scale_bandwidth(outcome, 0.4);
  };
  CHECK(findings_of(fabric) == Lines{"nic slow n2 nic0 both"});
}

TEST_CASE("the direction is that of the payload, also for reads") {
  SimulatedFabric fabric(6, 1);
  fabric.truth[2][0].send_share = 0.5;
  CHECK(findings_of(fabric, {.tests = {Test::read_bw}}) == Lines{"nic slow n2 nic0 send"});
  CHECK(findings_of(fabric, {.mode = Mode::full}) == Lines{"nic slow n2 nic0 send"});
  fabric.truth[2][0] = {.receive_share = 0.5};
  CHECK(findings_of(fabric, {.mode = Mode::pair}) == Lines{"nic slow n2 nic0 receive"});
}

TEST_CASE("any two bad NICs among four nodes are told from their peers") {
  for (std::uint32_t other = 1; other < 4; ++other) {
    for (const bool dead : {false, true}) {
      SimulatedFabric fabric = shaped_lab(4, Addressing::subnet_per_rail);
      fabric.truth[0][0] = {.send_share = 0.5, .receive_share = 0.5};
      fabric.truth[other][0] = {.send_share = 0.5, .receive_share = 0.5, .dead = dead};
      const std::string name = "n" + std::to_string(other);
      CHECK(findings_of(fabric) == Lines{"nic slow n0 nic0 both", dead ? "nic unreachable " + name + " nic0"
                                                                       : "nic slow " + name + " nic0 both"});
    }
  }
}

TEST_CASE("nodes, links and NICs are told apart in one run") {
  SimulatedFabric fabric(32, 4);
  for (NicTruth& truth : fabric.truth[3]) truth.dead = true;
  for (NicTruth& truth : fabric.truth[9]) truth.send_share = 0.6;
  fabric.truth[10][2].receive_share = 0.5;
  fabric.tamper = [](const Measurement& made, Outcome& outcome) {
    if (joins(made, {20, 0}, {21, 0})) scale_bandwidth(outcome, 0.4);
    if (joins(made, {25, 1}, {26, 1})) fail(outcome, FailureKind::unreachable);
    if ((made.server == NicRef{28, 3} || made.client == NicRef{28, 3}) && outcome.bandwidth_gbps) {
      fail(outcome, FailureKind::broken);
    }
  };
  CHECK(findings_of(fabric) == Lines{"link slow n20 nic0 n21 nic0 both", "link unreachable n25 nic1 n26 nic1",
                                     "nic broken n28 nic3 both", "nic slow n10 nic2 receive", "node slow n9 send",
                                     "node unreachable n3"});
}

TEST_CASE("between two nodes a bad end is named only where other rails can tell") {
  SimulatedFabric separate(2, 3, GENERATE(Addressing::subnet_per_rail, Addressing::infiniband));
  separate.truth[1][1].dead = true;
  const RunRecord dead = separate.assess();
  REQUIRE(summaries(dead.findings) == Lines{"link unreachable n0 nic1 n1 nic1"});
  CHECK_THAT(dead.findings[0].reason, Mentions("cannot tell which end") && Mentions("no answer"));
  CHECK(separate.waits_for_a_timeout == 2);
  CHECK(dead.trials.size() == 1 + 2 * 3);
  separate.truth[1][1] = {.network = 1, .send_share = 0.5};
  CHECK(findings_of(separate) == Lines{"link slow n0 nic1 n1 nic1 send"});

  SimulatedFabric flat(2, 2, GENERATE(Addressing::flat, Addressing::routed));
  flat.truth[0][1].receive_share = 0.5;
  CHECK(findings_of(flat) == Lines{"nic slow n0 nic1 receive"});
  flat.truth[0][1].dead = true;
  CHECK(findings_of(flat) == Lines{"nic unreachable n0 nic1"});
  CHECK(flat.waits_for_a_timeout == 2);
}

TEST_CASE("a degraded PCIe link corroborates a finding, and settles which end it is") {
  SimulatedFabric fabric(GENERATE(2, 6), 4);
  fabric.nic(1, 2).pci->link->width = 8;
  fabric.nic(1, 2).firmware = "27.9";
  fabric.nic(1, 2).mtu_bytes = 1024;
  const RunRecord result = fabric.assess();
  REQUIRE(result.findings.size() == 1);
  CHECK_THAT(summaries(result.findings)[0], Mentions("nic slow n1 nic2"));
  CHECK_THAT(join(result.findings[0].evidence, "\n"),
             Mentions("32 GT/s x8") && Mentions("MTU is 1024") && Mentions("27.9"));
}

TEST_CASE("the only peer of a named NIC is not retested with it") {
  SimulatedFabric fabric(2, 4, Addressing::subnet_per_rail);
  fabric.nic(1, 2).pci->link->width = 2;
  const RunRecord result = fabric.assess();
  CHECK(summaries(result.findings) == Lines{"nic slow n1 nic2 both"});
  CHECK(result.summary({0, 2}).status == NicStatus::unknown);
  CHECK(std::ranges::count_if(result.trials, [](const Trial& trial) { return trial.measurement.retest; }) <= 12);
}

TEST_CASE("a uniformly slow fabric is caught by the line rate, where that is a fair yardstick") {
  SimulatedFabric fabric(GENERATE(2, 16), 2);
  for (auto& node : fabric.truth) node[0].send_share = node[1].send_share = 0.5;
  CHECK(findings_of(fabric) == Lines{"fabric slow"});
  CHECK(findings_of(fabric, {.hand_tuned = true}).empty());
  CHECK(findings_of(fabric, {.sizes_bytes = {512}}).empty());
  CHECK(summaries(fabric.assess({.qps = 1}).warnings) == Lines{"fabric below-line-rate"});
  CHECK(SimulatedFabric(fabric).assess({.mode = Mode::matrix}).verdict == Verdict::healthy);
}

TEST_CASE("a fabric that carries small messages only is one finding, whatever the tests") {
  SimulatedFabric fabric(16, 2);
  fabric.tamper = [](const Measurement& made, Outcome& outcome) {
    if (made.size_bytes > 1024) fail(outcome, FailureKind::broken);
  };
  CHECK(findings_of(fabric, {.sizes_bytes = {64, 4096, 65536}}) == Lines{"fabric broken"});
}

TEST_CASE("queue pairs and size are raised before anything is called slow") {
  SimulatedFabric fabric(GENERATE(2, 16), 4);
  fabric.one_qp_share = 0.4;
  const RunRecord result = fabric.assess();
  CHECK(result.verdict == Verdict::healthy);
  CHECK(summaries(result.warnings) == Lines{"fabric held-back"});
  CHECK(result.trials.back().measurement.qps == 4);
  CHECK(result.trials.back().measurement.size_bytes == 1 << 20);

  fabric.truth[1][3].send_share = 0.55;
  CHECK(findings_of(fabric) ==
        Lines{fabric.nodes.size() == 2 ? "link slow n0 nic3 n1 nic3 send" : "nic slow n1 nic3 send"});
}

TEST_CASE("the user's bounds are held against NICs, links and the fabric") {
  SimulatedFabric pair = shaped_lab(2, Addressing::subnet_per_rail);
  CHECK(findings_of(pair, {.min_gbps = 0.03, .max_latency_us = 10}).empty());
  pair.truth[1][1].send_share = pair.truth[1][1].receive_share = 0.5;
  CHECK(summaries(pair.assess().warnings) == Lines{"fabric uneven-rails"});
  CHECK(findings_of(pair, {.min_gbps = 0.03}) == Lines{"link slow n0 nic1 n1 nic1 both"});

  SimulatedFabric fabric(8, 2);
  CHECK(findings_of(fabric, {.min_gbps = 800}) == Lines{"fabric slow"});
  CHECK(findings_of(fabric, {.max_latency_us = 1}) == Lines{"fabric high-latency"});
  fabric.truth[5][0].delay_us = 4;
  CHECK(findings_of(fabric).empty());
  CHECK(findings_of(fabric, {.max_latency_us = 5}) == Lines{"nic high-latency n5 nic0"});
}

TEST_CASE("other generations of NIC or host are not faults, and hide none") {
  SimulatedFabric fabric(12, 2);
  const bool same_card = GENERATE(false, true);
  fabric.for_each_nic([&](InventoryNic& entry, NicRef ref) {
    if (ref.node % 4 != 1) return;
    entry.nic.rate_gbps = 200;
    same_card ? void(entry.nic.pci->address.replace(0, 4, "0001")) : void(entry.nic.pci->device_id = 0x101b);
  });
  CHECK(findings_of(fabric).empty());
  fabric.truth[2][0].send_share = fabric.truth[5][1].send_share = 0.5;
  CHECK(findings_of(fabric) == Lines{"nic slow n2 nic0 send", "nic slow n5 nic1 send"});
}

TEST_CASE("what vanishes on retest is a warning") {
  SimulatedFabric fabric(8, 1);
  const auto warnings = [&] {
    const RunRecord result = fabric.assess();
    CHECK(result.verdict == Verdict::healthy);
    return summaries(result.warnings);
  };
  const auto on_links_of_n3 = [](const std::string& code) {
    return Lines{"link " + code + " n2 nic0 n3 nic0 send", "link " + code + " n3 nic0 n4 nic0 send"};
  };
  fabric.tamper = [](const Measurement& made, Outcome& outcome) {
    if (!made.retest && made.client.node == 3) scale_bandwidth(outcome, 0.3);
  };
  CHECK(warnings() == on_links_of_n3("transient"));
  fabric.tamper = [](const Measurement& made, Outcome& outcome) {
    if (!made.retest && made.client.node == 3) scale_bandwidth(outcome, 0.3), outcome.client.foreign_gbps = 250;
  };
  CHECK(warnings() == on_links_of_n3("busy"));
  fabric.tamper = [&](const Measurement& made, Outcome& outcome) {
    if (fabric.looks == 0 && joins(made, {2, 0}, {3, 0})) fail(outcome, FailureKind::unreachable);
  };
  CHECK(warnings() == Lines{"link transient n2 nic0 n3 nic0"});
}

TEST_CASE("links bound by a busy CPU vary by a third, and still come out healthy 99 times in 100", "[.rates]") {
  const auto [node_count, most_accusing] = GENERATE(table<std::uint32_t, int>({{2, 2}, {4, 8}, {9, 4}, {64, 4}}));
  int accusing_runs = 0;
  for (unsigned seed = 0; seed < 1000; ++seed) {
    SimulatedFabric fabric = shaped_lab(node_count, Addressing::flat, seed);
    fabric.noise = 0.3;
    accusing_runs += !fabric.assess().findings.empty();
    if (node_count == 2) accusing_runs += !fabric.assess({.mode = Mode::matrix}).findings.empty();
  }
  CAPTURE(node_count);
  CHECK(accusing_runs <= most_accusing);
}

TEST_CASE("the switch that all bad paths share is named") {
  SimulatedFabric fabric(48, 2);
  fabric.add_switches(GENERATE(2, 4), 4);
  const std::uint32_t leaves_per_pod = 4;
  const bool dead = GENERATE(false, true);
  const auto spoil = [&](const std::function<bool(NicRef)>& inside) {
    fabric.tamper = [=](const Measurement& made, Outcome& outcome) {
      if (inside(made.server) == inside(made.client)) return;
      dead ? fail(outcome, FailureKind::unreachable) : scale_bandwidth(outcome, 0.4);
    };
    return findings_of(fabric);
  };
  const std::string code = dead ? "switch unreachable " : "switch slow ";
  CHECK(spoil([&](NicRef ref) { return fabric.leaf_of(ref) == 5; }) == Lines{code + "leaf5"});
  CHECK(spoil([&](NicRef ref) { return fabric.leaf_of(ref) == 5 && ref.nic == 1; }) == Lines{code + "leaf5"});
  CHECK(spoil([&](NicRef ref) { return fabric.leaf_of(ref) / leaves_per_pod == 1; }) == Lines{code + "pod1"});

  fabric.tamper = {};
  fabric.for_each_nic([&](InventoryNic&, NicRef ref) {
    if (fabric.leaf_of(ref) == 5)
      fabric.truth[ref.node][ref.nic].send_share = 0.5, fabric.truth[ref.node][ref.nic].dead = dead;
  });
  CHECK(findings_of(fabric) == Lines{code + "leaf5"});
}

TEST_CASE("where all distant paths are slower, that is no fault; where all are dead, it is") {
  SimulatedFabric fabric(16, 2);
  fabric.add_switches(GENERATE(4, 8));
  bool dead = false;
  fabric.tamper = [&](const Measurement& made, Outcome& outcome) {
    if (fabric.leaf_of(made.server) == fabric.leaf_of(made.client)) return;
    if (outcome.latency_us) outcome.latency_us = LatencyFigures{.min = 80, .median = 90, .mean = 90};
    dead ? fail(outcome, FailureKind::unreachable) : scale_bandwidth(outcome, 0.5);
  };
  const RunRecord slower = fabric.assess();
  CHECK(slower.verdict == Verdict::healthy);
  CHECK(summaries(slower.warnings) == Lines{"switch slow core"});
  dead = true;
  CHECK(findings_of(fabric) == Lines{"switch unreachable core"});
}

TEST_CASE("absent and lost nodes are named once, and the others finish") {
  SimulatedFabric fabric(8, 2);
  fabric.nodes[2] = {.name = "n2", .absence = Absence{"no-agent", "its agent never arrived"}};
  const std::size_t lost_at_look = GENERATE(1, 2);
  fabric.tamper = [&](const Measurement& made, Outcome& outcome) {
    if (fabric.looks + 1 < lost_at_look || (made.server.node != 5 && made.client.node != 5)) return;
    fail(outcome, FailureKind::agent_lost, made.server.node == 5 ? Side::server : Side::client);
  };
  const RunRecord result = fabric.assess();
  CHECK(result.verdict == Verdict::untested);
  CHECK(summaries(result.warnings) == Lines{"node agent-lost n5", "node no-agent n2"});
  fabric.truth[4][0].send_share = 0.5;
  CHECK(findings_of(fabric) == Lines{"nic slow n4 nic0 send"});
}

TEST_CASE("a failure to prepare is one warning per cause, and no evidence") {
  SimulatedFabric fabric(12, 4);
  const bool in_reach_check = GENERATE(false, true);
  // A reach check has one client for each link, and bandwidth is measured both ways.
  const std::string clients = in_reach_check ? "n[1,3,5,7,9,11]" : "n[0-11]";
  fabric.tamper = [&](const Measurement& made, Outcome& outcome) {
    if (!in_reach_check && made.purpose == Purpose::reach) return;
    fail(outcome, FailureKind::setup, Side::client,
         "n" + std::to_string(made.client.node) + " cannot lock memory for nic" + std::to_string(made.client.nic));
  };
  const RunRecord result = fabric.assess();
  CHECK(result.verdict == Verdict::untested);
  REQUIRE(summaries(result.warnings) == Lines{"fabric setup"});
  CHECK_THAT(result.warnings[0].reason, Mentions(clients) && Mentions("cannot lock memory"));
}

TEST_CASE("an interrupted run keeps what it has, and accuses nobody unconfirmed") {
  SimulatedFabric fabric(8, 2);
  fabric.truth[1][0].send_share = 0.5;
  std::size_t left = GENERATE(5, 40, 64);
  const std::size_t measured = left > 16 ? left - 16 : 0;
  fabric.tamper = [&](const Measurement&, Outcome& outcome) {
    left > 0 ? void(--left) : fail(outcome, FailureKind::interrupted);
  };
  const RunRecord result = fabric.assess();
  CHECK(result.verdict == Verdict::untested);
  CHECK(result.trials.size() == measured);
  CHECK(summaries(result.warnings).front() == "fabric interrupted");
}

TEST_CASE("changed data is a finding") {
  SimulatedFabric fabric(GENERATE(2, 6), 2);
  fabric.tamper = [](const Measurement& made, Outcome& outcome) {
    if (made.client == NicRef{1, 1} && outcome.bandwidth_gbps) fail(outcome, FailureKind::corrupt);
  };
  CHECK(findings_of(fabric) ==
        Lines{fabric.nodes.size() == 2 ? "link corrupt n0 nic1 n1 nic1" : "nic corrupt n1 nic1"});
}

TEST_CASE("in a default run a GPU path is a fault if it stalls twice, and nothing if it stalls once") {
  SimulatedFabric fabric(GENERATE(2, 6), 2);
  for (Inventory& node : fabric.nodes) node.proves_gpu_paths = true;
  fabric.for_each_nic([](InventoryNic& entry, NicRef) { entry.gpu_distance = PciDistance::pcie_switch; });
  int stalls = 0;
  fabric.tamper = [&](const Measurement& made, Outcome& outcome) {
    if (made.purpose == Purpose::gpu_path && made.client == NicRef{1, 1} && made.test == Test::write_bw && stalls-- > 0)
      fail(outcome, FailureKind::broken);
  };
  stalls = 2;
  CHECK(findings_of(fabric) == Lines{"nic broken-gpu-path n1 nic1"});
  stalls = 1;
  CHECK(fabric.assess().verdict == Verdict::healthy);
  CHECK(stalls < 0);
}

TEST_CASE("a slow GPU path is a warning, and the NICs are judged on host memory") {
  SimulatedFabric fabric(GENERATE(2, 6), 1);
  CHECK(fabric.assess({.gpu_memory = true}).warnings.empty());
  fabric.gpu_share = 0.4;
  const RunRecord result = fabric.assess({.gpu_memory = true});
  CHECK(result.verdict == Verdict::healthy);
  CHECK(summaries(result.warnings).at(0) == "link slow-gpu-path n0 nic0 n1 nic0");
  CHECK_THAT(result.warnings[0].next_step.value_or(""), Mentions("ACS") && Mentions("IOMMU"));
  fabric.truth[1][0].send_share = 0.5;
  CHECK(findings_of(fabric, {.gpu_memory = true}).size() == 1);
}

}  // namespace
}  // namespace rdma_probe::plan
