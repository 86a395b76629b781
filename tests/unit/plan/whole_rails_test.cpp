// Faults that take in most or all of a rail, and which rails count.

#include <fmt/format.h>

#include <bit>

#include "base/text.hpp"
#include "simulated_fabric.hpp"
#include "support/catch.hpp"

namespace rdma_probe::plan {
namespace {

std::size_t count_of(const RunRecord& result, NicStatus status) {
  const auto all = statuses(result);
  return std::count_if(all.begin(), all.end(), [&](const auto& nic) { return nic.second == status; });
}

TEST_CASE("a rail on which nothing gets through is at fault, and none of its NICs is called bad") {
  SimulatedFabric fabric(
      8, 2, GENERATE(Addressing::subnet_per_rail, Addressing::routed, Addressing::infiniband, Addressing::tcp));
  for (std::uint32_t node = GENERATE(0, 1); node < 8; ++node) fabric.truth[node][1].dead = true;
  const RunRecord result = fabric.assess();
  CHECK(summaries(result.findings) == Lines{"rail unreachable nic1"});
  CHECK(count_of(result, NicStatus::good) == 8);
  CHECK(count_of(result, NicStatus::unknown) == 8);
  CHECK(summaries(fabric.assess({.devices = {"^nic0"}}).findings) == Lines{"fabric unreachable"});
}

TEST_CASE("any two NICs that work are enough to name the dead ones") {
  SimulatedFabric fabric(8, 2);
  const std::uint32_t second = GENERATE(1, 2, 4, 6);
  for (std::uint32_t node = 1; node < 8; ++node) fabric.truth[node][1].dead = node != second;
  const RunRecord result = fabric.assess();
  CHECK(result.findings.size() == 6);
  CHECK(count_of(result, NicStatus::bad) == 6);
  CHECK(count_of(result, NicStatus::good) == 10);
}

TEST_CASE("the NICs of a lesser class give warnings at most, unless they are named") {
  SimulatedFabric fabric(4, 2, Addressing::infiniband);
  fabric.add_rail(Addressing::flat, 100);
  fabric.truth[1][2].send_share = 0.3;
  const RunRecord slow = fabric.assess();
  CHECK(slow.verdict == Verdict::healthy);
  CHECK(summaries(slow.warnings) == Lines{"nic slow n1 nic2 send"});
  for (auto& node : fabric.truth) node[2].dead = true;
  const RunRecord dead = fabric.assess();
  CHECK(dead.verdict == Verdict::healthy);
  CHECK(summaries(dead.warnings) == Lines{"rail isolated nic2"});
  CHECK(summaries(fabric.assess({.devices = {"nic0", "nic2"}}).findings) == Lines{"rail unreachable nic2"});
}

TEST_CASE("a node that reaches nobody is not healthy, even on subnets of its own") {
  SimulatedFabric fabric(5, 2);
  for (const std::uint32_t rail : {0, 1}) {
    fabric.nic(4, rail).addresses.at(0).text = fmt::format("10.{}.0.5", 90 + rail);
    fabric.truth[4][rail].dead = true;
  }
  const RunRecord report = fabric.assess();
  CHECK(report.verdict == Verdict::untested);
  CHECK(report.nodes_standing(NicStatus::unknown) == std::vector<std::string>{"n4"});
}

TEST_CASE("a port that is down on most nodes is one warning if it is like the others, and a fault if rails says so") {
  SimulatedFabric fabric(64, 2, GENERATE(Addressing::subnet_per_rail, Addressing::infiniband));
  for (std::uint32_t node = GENERATE(0, 2); node < 64; ++node) fabric.nic(node, 1).state = "down";
  const RunRecord result = fabric.assess();
  CHECK(result.verdict == Verdict::healthy);
  CHECK(summaries(result.warnings) == Lines{"rail port-down nic1"});
  CHECK(summaries(fabric.assess({.rails = 2}).findings) == Lines{"rail port-down nic1"});
  CHECK(fabric.assess({.rails = 1}).verdict == Verdict::healthy);
  for (std::uint32_t node = 0; node < 64; ++node) fabric.nic(node, 1).pci->device_id = 0x1015;
  CHECK(summaries(fabric.assess().warnings) == no_lines);
}

TEST_CASE("rails names the nodes that have too few NICs") {
  SimulatedFabric fabric(4, 2);
  CHECK(fabric.assess({.rails = 2}).verdict == Verdict::healthy);
  CHECK(summaries(fabric.assess({.rails = 3}).findings) == Lines{"fabric missing"});
  fabric.truth[0][0].dead = true;
  for (const int node : {2, 3}) fabric.nodes[node].nics.pop_back();
  CHECK(summaries(fabric.assess({.rails = 2}).findings) ==
        Lines{"nic unreachable n0 nic0", "node missing n2", "node missing n3"});
}

TEST_CASE("a slow majority is named exactly, however it is placed, with or without a line rate", "[.rates]") {
  const auto [node_count, slow_count] = GENERATE(table<std::uint32_t, int>({{3, 2}, {5, 3}, {8, 4}, {10, 6}}));
  const std::optional<double> rate_gbps = GENERATE(as<std::optional<double>>{}, 400, std::nullopt);
  for (unsigned placing = 0; placing < 1U << node_count; ++placing) {
    if (std::popcount(placing) != slow_count) continue;
    SimulatedFabric fabric(node_count, 0, Addressing::subnet_per_rail, placing);
    fabric.add_rail(Addressing::subnet_per_rail, rate_gbps);
    Lines wanted;
    for (std::uint32_t node = 0; node < node_count; ++node) {
      if ((placing >> node & 1) == 0) continue;
      fabric.truth[node][0].send_share = fabric.truth[node][0].receive_share = 0.2;
      wanted.push_back(fmt::format("nic slow n{} nic0 both", node));
    }
    CAPTURE(node_count, rate_gbps.has_value(), placing);
    REQUIRE(summaries(fabric.assess().findings) == wanted);
  }
}

TEST_CASE("among three nodes, flows that are each held back by themselves accuse nobody") {
  SimulatedFabric fabric(3, 1, Addressing::tcp);
  fabric.one_qp_share = GENERATE(0.05, 0.125, 0.175, 0.2);
  const RunRecord result = fabric.assess();
  CHECK(result.verdict == Verdict::healthy);
  CHECK(summaries(result.warnings) == no_lines);
}

TEST_CASE("a rail that is slow or lossy everywhere is one finding") {
  SimulatedFabric fabric(GENERATE(3, 16), 3);
  for (auto& node : fabric.truth) node[1].send_share = 0.5;
  CHECK(summaries(fabric.assess().findings) == Lines{"rail slow nic1"});
  for (auto& node : fabric.truth) node[1].send_share = 1, node[1].send_loss = 0.03;
  CHECK(summaries(fabric.assess().findings) == Lines{"rail lossy nic1"});
  // Rails differ by this much with their PCIe placement.
  for (auto& node : fabric.truth) node[1].send_share = 0.82, node[1].send_loss = 0;
  CHECK(fabric.assess().verdict == Verdict::healthy);
}

TEST_CASE("a node whose NICs all trained lower is at fault") {
  SimulatedFabric fabric(GENERATE(2, 3, 12), 4);
  const bool pcie = GENERATE(false, true);
  for (InventoryNic& entry : fabric.nodes[1].nics)
    pcie ? void(entry.nic.pci->link->width = 8) : void(entry.nic.rate_gbps = 200);
  const Lines found = summaries(fabric.assess().findings);
  REQUIRE(found.size() == 1);
  CHECK_THAT(found[0], Mentions("node slow n1"));
}

TEST_CASE("three nodes that are cabled in a ring with no switch are tested in silence") {
  const Addressing addressing = GENERATE(Addressing::subnet_per_rail, Addressing::infiniband);
  SimulatedFabric fabric(3, 2, addressing);
  fabric.for_each_nic([&](InventoryNic& entry, NicRef ref) {
    const int cable = static_cast<int>(ref.node + ref.nic) % 3;
    fabric.truth[ref.node][ref.nic].network = cable;
    if (addressing != Addressing::infiniband)
      entry.nic.addresses[0].text = fmt::format("10.{}.0.{}", cable, ref.nic + 1);
  });
  const RunRecord result = fabric.assess();
  CHECK(summaries(result.findings) == no_lines);
  CHECK(summaries(result.warnings) == no_lines);
  CHECK(count_of(result, NicStatus::good) == 6);
  fabric.truth[0][0].dead = true;
  CHECK(fabric.assess().verdict == Verdict::faulty);
}

}  // namespace
}  // namespace rdma_probe::plan
