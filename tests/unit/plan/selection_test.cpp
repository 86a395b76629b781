#include "base/error.hpp"
#include "base/text.hpp"
#include "simulated_fabric.hpp"
#include "support/catch.hpp"

namespace rdma_probe::plan {
namespace {

Lines devices_tested(const SimulatedFabric& fabric, const RunRecord& result, std::uint32_t node = 0) {
  Lines names;
  for (const auto& [ref, status] : statuses(result)) {
    if (ref.node == node) names.push_back(fabric.nodes[node].nics[ref.nic].nic.name);
  }
  return names;
}

Lines steps_run(const RunRecord& result) {
  Lines steps;
  for (const Trial& trial : result.trials) {
    const Measurement& made = trial.measurement;
    if (made.client.nic != 0 || made.purpose != Purpose::measure) continue;
    steps.push_back(
        fmt::format("{} {} {} x{}", name_of(made.transport), name_of(made.test), made.size_bytes, made.qps));
  }
  std::stable_partition(steps.begin(), steps.end(), [](auto& step) { return step.find("_lat") == std::string::npos; });
  return steps;
}

TEST_CASE("RDMA is preferred, and TCP is used only where no node has it") {
  SimulatedFabric fabric(3, 1, Addressing::tcp);
  const RunRecord plain = fabric.assess();
  CHECK(plain.verdict == Verdict::healthy);
  CHECK_THAT(join(plain.notes, " "), Mentions("TCP was used because") && Mentions("write_bw is measured as send_bw"));
  CHECK(steps_run(plain).front() == "tcp send_bw 65536 x4");
  CHECK(summaries(fabric.assess({.transport = Transport::rc}).warnings) == Lines{"fabric no-device"});

  fabric.add_rail(Addressing::subnet_per_rail, 200);
  CHECK(devices_tested(fabric, fabric.assess()) == Lines{"nic1"});
  CHECK(devices_tested(fabric, fabric.assess({.transport = Transport::tcp})) == Lines{"nic0"});
  fabric.nodes[1].nics.pop_back();
  CHECK(summaries(fabric.assess().findings) == Lines{"node no-rdma-device n1"});
}

TEST_CASE("TCP passes over interfaces that lead nowhere") {
  SimulatedFabric fabric(2, 4, Addressing::tcp);
  for (const std::uint32_t node : {0, 1}) {
    fabric.nic(node, 1).addresses[0].text = "172.17.0.1";
    fabric.nic(node, 2).addresses[0].text = fmt::format("fe80::{}", node + 1);
    fabric.nic(node, 3).addresses.clear();
  }
  const RunRecord result = fabric.assess();
  CHECK(devices_tested(fabric, result) == Lines{"nic0"});
  CHECK(result.warnings.empty());

  fabric.nodes[1].nics = fabric.nodes[0].nics;
  CHECK(fabric.assess().verdict == Verdict::healthy);
}

TEST_CASE("devices are chosen by name, port, exclusion and interface") {
  SimulatedFabric fabric(2, 3);
  fabric.nic(0, 2).port = fabric.nic(1, 2).port = 2;
  CHECK(devices_tested(fabric, fabric.assess({.devices = {"nic1", "nic2:2"}})) == Lines{"nic1", "nic2"});
  CHECK(devices_tested(fabric, fabric.assess({.devices = {"^nic1"}})) == Lines{"nic0", "nic2"});
  CHECK(devices_tested(fabric, fabric.assess({.port = 2})) == Lines{"nic2"});
  CHECK(devices_tested(fabric, fabric.assess({.netdevs = {"eth1"}})) == Lines{"nic1"});
  for (const char* malformed : {"nic0:x", "nic0:0", "^", ":1"}) {
    CHECK_THROWS_AS(fabric.assess({.devices = {malformed}}), UsageError);
  }

  const RunRecord unknown = fabric.assess({.devices = {"nic0", "mlx9"}});
  CHECK(unknown.verdict == Verdict::untested);
  REQUIRE(summaries(unknown.warnings) == Lines{"fabric unknown-device"});
  CHECK_THAT(unknown.warnings[0].reason, Mentions("'mlx9'") && Mentions("n0 has nic0 (eth0), nic1 (eth1), nic2:2"));
  CHECK(unknown.trials.size() == 3);

  fabric.nic(1, 0).name = "other";
  CHECK(summaries(fabric.assess({.devices = {"nic0"}}).warnings) == Lines{"node no-device n1"});
  CHECK(fabric.assess({.devices = {"nic0", "other"}}).verdict == Verdict::healthy);
}

TEST_CASE("a port that is down is a fault only where its counterparts are up, or the user named it") {
  SimulatedFabric fabric(GENERATE(2, 5), 2,
                         GENERATE(Addressing::subnet_per_rail, Addressing::infiniband, Addressing::tcp));
  fabric.nic(1, 1).state = "init";
  fabric.nic(1, 1).rate_gbps = 10;
  const RunRecord one_down = fabric.assess();
  REQUIRE(summaries(one_down.findings) == Lines{"nic port-down n1 nic1"});
  CHECK_THAT(one_down.findings[0].reason, Mentions("subnet manager"));
  CHECK(one_down.warnings.empty());

  fabric.for_each_nic([](InventoryNic& entry, NicRef ref) { entry.nic.state = ref.nic == 1 ? "down" : "active"; });
  const RunRecord unused = fabric.assess();
  CHECK(unused.verdict == Verdict::healthy);
  CHECK(summaries(unused.warnings) == Lines{"rail port-down nic1"});
  CHECK(fabric.assess({.devices = {"nic1"}}).findings.size() == fabric.nodes.size());

  fabric.for_each_nic([](InventoryNic& entry, NicRef) { entry.nic.state = "down"; });
  const RunRecord all_down = fabric.assess();
  CHECK(all_down.verdict == Verdict::untested);
  CHECK(summaries(all_down.warnings).front() == "nic port-down n0 nic0");
}

TEST_CASE("two nodes may be cabled on different ports of their cards") {
  SimulatedFabric fabric(2, 2, Addressing::infiniband);
  fabric.nic(0, 1).state = fabric.nic(1, 0).state = "down";
  fabric.truth[1][1].network = 0;
  CHECK(fabric.assess().verdict == Verdict::healthy);
}

TEST_CASE("a NIC that cannot be addressed is a fault, and one that cannot be opened is untested") {
  SimulatedFabric fabric(3, 2);
  const RunRecord wrong_index = fabric.assess({.gid_index = 9});
  CHECK(wrong_index.verdict == Verdict::untested);
  CHECK_THAT(wrong_index.warnings.at(0).reason, Mentions("GID index 9"));

  fabric.nodes[2].nics[0].unusable = "permission denied";
  const RunRecord closed = fabric.assess();
  CHECK(closed.verdict == Verdict::untested);
  CHECK(summaries(closed.warnings) == Lines{"nic unusable n2 nic0"});

  fabric.nic(1, 1).addresses.clear();
  CHECK(summaries(fabric.assess().findings) == Lines{"nic no-address n1 nic1"});
}

TEST_CASE("a missing NIC is a fault on a machine built like the others") {
  SimulatedFabric fabric(4, 3);
  fabric.nodes[0].nics.pop_back();
  CHECK(summaries(fabric.assess().findings) == Lines{"nic missing n0 nic2"});
  fabric.nic(0, 0).pci->address = "0000:70:00.0";
  const RunRecord other_type = fabric.assess();
  CHECK(other_type.verdict == Verdict::healthy);
  CHECK(summaries(other_type.warnings) == Lines{"nic missing n0 nic2"});
}

TEST_CASE("with GPUs the default is the fastest class nearest them") {
  SimulatedFabric fabric(4, 2, Addressing::infiniband);
  fabric.add_rail(Addressing::infiniband, 400);
  fabric.add_rail(Addressing::subnet_per_rail, 25);
  fabric.for_each_nic([](InventoryNic& entry, NicRef ref) {
    entry.gpu_distance = ref.nic == 2 ? PciDistance::numa : PciDistance::pcie_switch;
  });
  fabric.nic(3, 1).rate_gbps = 100;
  const RunRecord result = fabric.assess();
  CHECK(devices_tested(fabric, result, 3) == Lines{"nic0", "nic1"});
  CHECK_THAT(join(result.notes, " "), Mentions("nic2,nic3"));
  REQUIRE(summaries(result.findings) == Lines{"nic slow n3 nic1 both"});
  CHECK_THAT(join(result.findings[0].evidence, " "), Mentions("100 Gb/s, against 400 Gb/s on similar NICs"));
  CHECK(devices_tested(fabric, fabric.assess({.devices = {"nic2"}})) == Lines{"nic2"});
}

TEST_CASE("tests and sizes follow what the devices can do") {
  SimulatedFabric fabric(2, 1, Addressing::efa);
  CHECK(steps_run(fabric.assess()) == Lines{"srd write_bw 65536 x1", "srd read_lat 2 x1"});
  CHECK_THROWS_WITH(fabric.assess({.tests = {Test::atomic_lat}}), Mentions("SRD transport has no atomic"));

  fabric.nodes[1].nics[0].abilities = {.write = false, .max_send_bytes = 8192};
  const RunRecord no_write = fabric.assess();
  CHECK(steps_run(no_write) == Lines{"srd read_bw 65536 x1", "srd read_lat 2 x1"});
  CHECK_THAT(join(no_write.notes, " "), Mentions("read_bw was measured in place of write_bw"));
  CHECK_THROWS_WITH(fabric.assess({.tests = {Test::write_bw}}), Mentions("n1 nic0 does not support RDMA write"));

  fabric.nodes[1].nics[0].abilities.read = false;
  CHECK(steps_run(fabric.assess()) == Lines{"srd send_bw 8192 x1", "srd send_lat 2 x1"});
  CHECK(steps_run(fabric.assess({.tests = {Test::send_bw}, .sizes_bytes = {4096, 8192, 16384}, .qps = 2})) ==
        Lines{"srd send_bw 4096 x2", "srd send_bw 8192 x2"});
  CHECK_THROWS_WITH(fabric.assess({.tests = {Test::send_bw}, .sizes_bytes = {16384}}), Mentions("at most 8 KiB"));
  CHECK(fabric.looks == 0);

  CHECK(steps_run(SimulatedFabric(2, 1).assess({.tests = {Test::atomic_bw}, .sizes_bytes = {64, 128}})) ==
        Lines{"rc atomic_bw 8 x1"});
  CHECK_THROWS_WITH(SimulatedFabric(2, 1, Addressing::tcp).assess({.tests = {Test::atomic_bw}}), Mentions("TCP"));
}

TEST_CASE("asking for all tests gives those that can run") {
  PlanSettings all;
  for (const std::string_view name : enum_names(Test{})) all.tests.push_back(enum_named<Test>(name).value());
  CHECK(SimulatedFabric(2, 1).assess(all).trials.size() == 8);
  CHECK(SimulatedFabric(2, 1, Addressing::efa).assess(all).trials.size() == 6);
  CHECK(steps_run(SimulatedFabric(2, 1, Addressing::tcp).assess(all)) ==
        Lines{"tcp send_bw 65536 x4", "tcp send_lat 2 x1"});
}

TEST_CASE("every mode takes 32 EFAs a node, and never pairs one with another kind", "[.rates]") {
  SimulatedFabric fabric(3, 32, Addressing::efa);
  fabric.add_rail(Addressing::flat, 400);
  const RunRecord result = fabric.assess({.mode = GENERATE(Mode::pair, Mode::matrix, Mode::scan, Mode::full)});
  CHECK(result.verdict == Verdict::healthy);
  CHECK(statuses(result).size() == 99);
  std::size_t wrong = 0;
  for (const std::vector<Trial>* trials : {&result.checks, &result.trials}) {
    for (const Trial& trial : *trials) {
      const Measurement& made = trial.measurement;
      const bool efa = made.transport == Transport::srd;
      if ((made.server.nic < 32) != efa || (made.client.nic < 32) != efa) ++wrong;
    }
  }
  CHECK(wrong == 0);
}

}  // namespace
}  // namespace rdma_probe::plan
