#include "coordinator/conclusion.hpp"
#include "report/document/document.hpp"
#include "report/formats.hpp"
#include "simulated_fabric.hpp"
#include "support/catch.hpp"

namespace rdma_probe::plan {
namespace {

RunRecord soak(SimulatedFabric& fabric, double duration_s = 20, SoakPattern pattern = SoakPattern::permutation) {
  return fabric.assess({.mode = Mode::soak, .soak = SoakSettings{pattern, duration_s}});
}

TEST_CASE("in a permutation every NIC sends one flow and receives one, and the partners rotate") {
  for (std::uint32_t count = 2; count < 70; ++count) {
    std::set<std::uint32_t> peers;
    for (std::uint32_t turn = 0; turn < 4; ++turn) {
      std::set<std::uint32_t> senders;
      std::set<std::uint32_t> receivers;
      for (const auto [from, to] : soak_pairings(SoakPattern::permutation, count, turn)) {
        REQUIRE((from != to && senders.insert(from).second && receivers.insert(to).second));
        REQUIRE((count % 2 == 1 || (from < count / 2) != (to < count / 2)));
        if (from == 0) peers.insert(to);
      }
      REQUIRE((senders.size() == count && receivers.size() == count));
    }
    CHECK(peers.size() >= std::min(count / 2, 4U));
  }
}

TEST_CASE("no NIC has more than eight peers at once, and in an incast each has its turn to receive") {
  const SoakPattern pattern = GENERATE(SoakPattern::incast, SoakPattern::all_to_all);
  for (std::uint32_t count = 2; count < 70; ++count) {
    std::set<std::uint32_t> receivers;
    for (std::uint32_t turn = 0; turn < 9; ++turn) {
      std::map<std::uint32_t, std::set<std::uint32_t>> senders;
      for (const auto [from, to] : soak_pairings(pattern, count, turn)) {
        REQUIRE((from != to && senders[to].insert(from).second && senders[to].size() <= 8));
        receivers.insert(to);
      }
    }
    CHECK(receivers.size() == count);
  }
}

TEST_CASE("a healthy soak raises nothing in any pattern, although flows share links by design") {
  const SoakPattern pattern = GENERATE(SoakPattern::permutation, SoakPattern::incast, SoakPattern::all_to_all);
  SimulatedFabric fabric(GENERATE(2, 3, 5, 12, 33), 2);
  const RunRecord result = soak(fabric, 20, pattern);
  CHECK(result.verdict == Verdict::healthy);
  CHECK(summaries(result.warnings) == no_lines);
  CHECK(result.timeline.events.empty());
}

TEST_CASE("a NIC that is cut, taken down or slowed for a moment is named alone, with its time") {
  const std::uint32_t node_count = GENERATE(3, 4, 5, 12, 64);
  const SimulatedOutage kind = GENERATE(SimulatedOutage{.for_s = 1}, SimulatedOutage{.for_s = 0.5, .link_down = true},
                                        SimulatedOutage{.for_s = 2, .share = 0.05});
  std::mt19937 random(node_count);
  for (unsigned seed = 0; seed < 10; ++seed) {
    SimulatedFabric fabric(node_count, 2, Addressing::subnet_per_rail, seed);
    SimulatedOutage& outage = fabric.outages.emplace_back(kind);
    outage.nic = {static_cast<std::uint32_t>(random() % node_count), 1};
    outage.at_s = static_cast<double>(random() % 180) / 10;
    const RunRecord result = soak(fabric);
    CAPTURE(node_count, outage.at_s, outage.for_s);
    REQUIRE(summaries(result.findings) ==
            Lines{fmt::format("nic {} n{} nic1", kind.link_down ? "flapping" : "intermittent", outage.nic.node)});
    CHECK(result.findings[0].at_s.value_or(-1) == Approx(outage.at_s).margin(0.31));
    CHECK(result.findings[0].for_s.value_or(-1) == Approx(outage.for_s).margin(0.31));
    CHECK(summaries(result.warnings) == no_lines);
  }
}

TEST_CASE("between two NICs a stall can only be the link's") {
  SimulatedFabric fabric(2, 2);
  fabric.outages = {{{1, 0}, 7, 1.5}};
  CHECK(summaries(soak(fabric).findings) == Lines{"link intermittent n0 nic0 n1 nic0"});
}

TEST_CASE("a NIC that fails in one direction stands out by doing so with several peers") {
  SimulatedFabric fabric(32, 1);
  for (const double at_s : {2, 12, 22, 32}) fabric.outages.push_back({{5, 0}, at_s, 0.6, 0, true});
  CHECK(summaries(soak(fabric, 60).findings) == Lines{"nic intermittent n5 nic0"});
}

TEST_CASE("NICs that fail at one moment are blamed on their switch, and none is called bad") {
  SimulatedFabric fabric(32, 1);
  fabric.add_switches(8);
  const bool link_down = GENERATE(false, true);
  for (std::uint32_t node = 8; node < 16; ++node) fabric.outages.push_back({{node, 0}, 6, 2, 0, false, link_down});
  const RunRecord result = soak(fabric);
  CHECK(summaries(result.findings) ==
        Lines{fmt::format("switch {} leaf1 n[8-15]", link_down ? "flapping" : "intermittent")});
  for (const auto& [nic, status] : statuses(result)) CHECK(status != NicStatus::bad);
}

TEST_CASE("a soak names a NIC that is slow or dead throughout, as a scan does") {
  SimulatedFabric fabric(12, 2);
  fabric.truth[3][0].send_share = 0.5;
  fabric.truth[7][1].dead = true;
  const SoakPattern pattern = GENERATE(SoakPattern::permutation, SoakPattern::incast, SoakPattern::all_to_all);
  CHECK(summaries(soak(fabric, 20, pattern).findings) == Lines{"nic slow n3 nic0 send", "nic unreachable n7 nic1"});
}

TEST_CASE("a link that has gone down far more often than its siblings gets a warning") {
  SimulatedFabric fabric(4, 4);
  fabric.for_each_nic([](InventoryNic& nic, NicRef ref) { nic.link_down_count = ref.node == 3 ? 60 : 2; });
  CHECK(summaries(fabric.assess().warnings) == no_lines);
  fabric.nodes[1].nics[2].link_down_count = 60;
  CHECK(summaries(fabric.assess().warnings) == Lines{"nic flapping n1 nic2"});
}

TEST_CASE("a long soak keeps every event and a series of bounded length, and its report is judged alike again") {
  SimulatedFabric fabric(6, 1);
  for (int minute = 0; minute < 60; ++minute) fabric.outages.push_back({{2, 0}, 60.0 * minute + 3, 1});
  const RunRecord result = soak(fabric, 3600);
  CHECK(result.timeline.events.size() == 120);
  REQUIRE(result.timeline.series.size() == 12);
  for (const RateSeries& series : result.timeline.series) {
    CHECK(series.gbps.size() <= 1024);
    CHECK(series.interval_s * static_cast<double>(series.gbps.size()) == Approx(3600).margin(series.interval_s));
    if (series.node == "n2") CHECK(std::count(series.min_gbps.begin(), series.min_gbps.end(), 0) >= 60);
  }
  const std::string text = report::render_json(result);
  const RunRecord saved = saved_and_read(result);
  CHECK(report::render_json(saved) == text);
  CHECK_THAT(report::render_csv(saved), Mentions(",sample,") && Mentions(",event,"));
  CHECK(summaries(coordinator::judge_again(saved).findings) == Lines{"nic intermittent n2 nic0"});
}

TEST_CASE("a matrix's cells that disturbed each other are measured again alone") {
  SimulatedFabric fabric(2, 4, Addressing::flat);
  fabric.noise = 0;
  const auto slowest_gbps = [&] {
    double least = 1e9;
    for (const Trial& trial : fabric.assess({.mode = Mode::matrix}).trials) {
      if (is_primary(trial)) least = std::min(least, trial.outcome.bandwidth_gbps.value_or(least));
    }
    return least;
  };
  const double undisturbed_gbps = slowest_gbps();
  const double undisturbed_s = fabric.elapsed_s;
  fabric.pcie_uplink_share = 1.2;
  CHECK(slowest_gbps() == undisturbed_gbps);
  CHECK(fabric.elapsed_s > undisturbed_s + 15 * fabric.measurement_s);
}

}  // namespace
}  // namespace rdma_probe::plan
