// A scan of InfiniBand with ibnetdiscover's map, on rails whose leaves hold different sets of nodes.

#include <fmt/format.h>

#include "coordinator/nic_places.hpp"
#include "simulated_fabric.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"

namespace rdma_probe::plan {
namespace {

constexpr std::uint32_t mapped_nodes = 16;

// Four leaves a rail: blocks of nodes on the first, and every fourth node on the second.
std::uint32_t mapped_leaf(NicRef nic) { return nic.nic == 0 ? nic.node / 4 : 4 + nic.node % 4; }

// The hosts' descriptions are unset, so only their GUIDs can join them to nodes.
cabling::FabricMap ibnetdiscover_map() {
  std::string switches;
  std::string hosts;
  std::string spine = "Switch\t40 \"S-00000000000000ff\"\t\t# \"spine\" enhanced port 0 lid 1 lmc 0\n";
  for (std::uint32_t leaf = 0; leaf < 8; ++leaf) {
    switches +=
        fmt::format("\nSwitch\t40 \"S-{:016x}\"\t\t# \"leaf{}\" enhanced port 0 lid 1 lmc 0\n", 0xa0 + leaf, leaf);
    for (std::uint32_t node = 0; node < mapped_nodes; ++node) {
      if (mapped_leaf({node, leaf / 4}) != leaf) continue;
      const std::uint32_t guid = (node + 1) << 16 | leaf / 4;
      switches +=
          fmt::format("[{}]\t\"H-{:016x}\"[1]({:x})\t\t# \"MT4129 ConnectX7\" lid 1 4xNDR\n", node + 1, guid, guid);
      hosts += fmt::format(
          "\nCa\t1 \"H-{:016x}\"\t\t# \"MT4129 ConnectX7\"\n[1]({:x})\t\"S-{:016x}\"[{}]\t\t# lid 1 lmc 0 \"leaf\" lid "
          "1 4xNDR\n",
          guid, guid, 0xa0 + leaf, node + 1);
    }
    switches += fmt::format("[40]\t\"S-00000000000000ff\"[{}]\t\t# \"spine\" lid 1 4xNDR\n", leaf + 1);
    spine += fmt::format("[{}]\t\"S-{:016x}\"[40]\t\t# \"leaf\" lid 1 4xNDR\n", leaf + 1, 0xa0 + leaf);
  }
  const Scratch scratch;
  return cabling::read_fabric_map(scratch.write("ib.txt", spine + switches + hosts));
}

TEST_CASE("with a map every NIC has a peer on its own leaf and one on another, and a finding has its port") {
  SimulatedFabric fabric(mapped_nodes, 2, Addressing::infiniband);
  CHECK_FALSE(coordinator::place_nics(ibnetdiscover_map(), fabric.nodes));
  fabric.truth[6][1].send_share = 0.5;
  const RunRecord result = fabric.assess();
  std::set<std::pair<NicRef, bool>> met;
  for (const Trial& trial : result.trials) {
    const Measurement& made = trial.measurement;
    if (is_primary(trial)) met.emplace(made.client, mapped_leaf(made.client) == mapped_leaf(made.server));
  }
  CHECK(met.size() == std::size_t{4} * mapped_nodes);
  REQUIRE(summaries(result.findings) == Lines{"nic slow n6 nic1 send"});
  CHECK(result.findings[0].switch_name == "leaf6");
  CHECK(result.findings[0].switch_port == 7);
}

TEST_CASE("NICs that a map lacks are a note, and are still tested") {
  SimulatedFabric fabric(mapped_nodes + 2, 2, Addressing::infiniband);
  CHECK_THAT(coordinator::place_nics(ibnetdiscover_map(), fabric.nodes).value_or(""),
             Mentions("lacks NICs of n[16-17]"));
  CHECK(fabric.assess().verdict == Verdict::healthy);
  SimulatedFabric other(4, 1);
  CHECK_THAT(coordinator::place_nics(ibnetdiscover_map(), other.nodes).value_or(""), Mentions("none of these NICs"));
}

}  // namespace
}  // namespace rdma_probe::plan
