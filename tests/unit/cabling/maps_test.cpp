#include "cabling/fabric_map.hpp"
#include "cabling/wiring.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"

namespace rdma_probe::cabling {
namespace {

constexpr std::string_view small_dump = R"(# Topology file

devid=0xd2f2
switchguid=0xa1(a1)
Switch	65 "S-00000000000000a1"		# "MF0;leaf1:MQM9701/U1" enhanced port 0 lid 1 lmc 0
[7]	"H-0000000000000010"[2](12) 		# "gpu01.example.org mlx5_0" lid 4 4xNDR
[33]	"S-00000000000000b1"[1]		# "spine "1xSDR" 1" lid 2 2xHDR
[65]	"H-0000000000000020"[1](20) 		# "Mellanox Technologies Aggregation Node" lid 5 4xNDR

devid=0xd2f2
switchguid=0xb1(b1)
Switch	65 "S-00000000000000b1"		# "spine "1xSDR" 1" enhanced port 0 lid 2 lmc 0
[1]	"S-00000000000000a1"[33]		# "MF0;leaf1:MQM9701/U1" lid 1 2xHDR

devid=0xcf09
caguid=0x20
Ca	1 "H-0000000000000020"		# "Mellanox Technologies Aggregation Node"
[1](20) 	"S-00000000000000a1"[65]		# lid 5 lmc 0 "MF0;leaf1:MQM9701/U1" lid 1 4xNDR

devid=0x1021
caguid=0x10
Ca	2 "H-0000000000000010"		# "gpu01.example.org mlx5_0"
[2](12) 	"S-00000000000000a1"[7]		# lid 4 lmc 0 "MF0;leaf1:MQM9701/U1" lid 1 4xNDR
)";

TEST_CASE("a dump gives switches, cables and hosts, and no aggregation node") {
  const Wiring wiring = parse_wiring(small_dump, "map");
  REQUIRE(wiring.switches.size() == 2);
  CHECK(wiring.switches[0].name == "leaf1");
  REQUIRE(wiring.switch_links.size() == 1);
  CHECK(wiring.switch_links[0].rate.text() == "2xHDR");
  REQUIRE(wiring.host_links.size() == 1);
  CHECK(wiring.host_links[0].node == "gpu01");
  CHECK(wiring.host_links[0].label() == "mlx5_0:2");
  CHECK(wiring.host_links[0].rate.mbps() == 400'000);
}

TEST_CASE("a NIC of a dump is found by its port's GUID, and never by its description") {
  const FabricMap map(parse_wiring(small_dump, "map"));
  const NicPlace place = map.find_by_guid(0x12).value_or(NicPlace{});
  CHECK(place.switches == std::vector<std::string>{"spine \"1xSDR\" 1", "leaf1"});
  CHECK(place.switch_port == 7);
  CHECK_FALSE(map.find_by_guid(0x10));
  CHECK_FALSE(map.find_by_name("gpu01", "mlx5_0", 2));
}

TEST_CASE("a dump that is cut at any byte is refused with a line") {
  // Without its last newline it is whole.
  for (std::size_t size = 0; size + 1 < small_dump.size(); ++size) {
    CAPTURE(size);
    CHECK_THROWS_WITH(parse_wiring(small_dump.substr(0, size), "map"), Mentions("map: line "));
  }
}

TEST_CASE("a dump that contradicts itself is refused") {
  std::string text(small_dump);
  CHECK_THROWS_WITH(parse_wiring(text + text, "map"),
                    Mentions("line 28: S-00000000000000a1 was already listed on line 5"));
  text.replace(text.find("[33]\t\t"), 4, "[7]");
  CHECK_THROWS_WITH(parse_wiring(text, "map"), Mentions("line 7: line 13 has another cable"));
}

TEST_CASE("a CSV map reads the same however it was saved") {
  const std::string text =
      GENERATE(as<std::string>{}, "node,device,switch,port\ngpu01,mlx5_0:2,leaf 1,7\n",
               "\xEF\xBB\xBFNode;Device;Switch;Port\r\nGPU01;MLX5_0:2;leaf 1;7,0\r\n;;;\r\n",
               "PORT\tSWITCH\tRack\tNODE\tDEVICE\r7.0\tleaf 1\t\tgpu01.example.org\tmlx5_0:2",
               "sep=;\n\"node\";\"device\";\"switch\";\"port\"\n\"gpu01\";\"mlx5_0:2\";\"leaf 1\";\"7\"\n",
               "Hall 2,,,,\n\nnode, device, switch, port, remark\n"
               " gpu01 , mlx5_0:2, leaf 1, swp7,\"new, \"\"long\"\"\ncable\"\n");
  CAPTURE(text);
  const Scratch scratch;
  const Path file = scratch.write("map.csv", text);
  const FabricMap map = read_fabric_map(file);
  const NicPlace place = map.find_by_name("gpu01", "mlx5_0", 2).value_or(NicPlace{});
  CHECK(place.switches == std::vector<std::string>{"leaf 1"});
  CHECK(place.switch_port == 7);
  CHECK(read_wiring(file).host_links.size() == 1);
}

TEST_CASE("a bad CSV map is refused with its line") {
  const auto refuses = [](const std::string& rows, const std::string& words) {
    CHECK_THROWS_WITH(parse_wiring("node,device,switch,port\nn1,mlx5_0,a,1\n" + rows, "map"), Mentions(words));
  };
  refuses("n2,mlx5_0,a", "line 3: the row has no port");
  refuses("n2,mlx5_0,a,7.5\n", "line 3: '7.5' is no port");
  refuses("\nn2,mlx5_0:x,a,2\n", "line 4: 'mlx5_0:x' is no device");
  refuses("n2,mlx5_0,\"a,2\n", "line 3: a quote is not closed");
  refuses("N1,mlx5_0,b,1\n", "line 3: line 2 has N1 mlx5_0 on another switch port");
  CHECK_THROWS_WITH(parse_wiring("node,device,port\n", "map"), Mentions("line 1: the header has no column switch"));
  CHECK_THROWS_WITH(parse_wiring("node,device,switch,port\n", "map"), Mentions("the table has no NIC"));
}

}  // namespace
}  // namespace rdma_probe::cabling
