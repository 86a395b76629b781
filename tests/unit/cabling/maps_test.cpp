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

constexpr std::string_view small_ports =
    R"(CA     5  1 0x0000000000000020 4x NDR - SW     1  4 0x00000000000000a1 ( 'Mellanox Technologies Aggregation Node' - 'leaf1' )
RT     7  1 0x0000000000000040 4x NDR - SW     2  2 0x00000000000000b1 ( 'router' - 'it's - a spine' )
CA     6  2 0x0000000000000032 4x FDR10 - SW     1  3 0x00000000000000a1 ( 'gpu02 mlx4_0' - 'leaf1' )
SW     2  2 0x00000000000000b1 4x NDR - RT     7  1 0x0000000000000040 ( 'it's - a spine' - 'router' )
SW     2  1 0x00000000000000b1 2x HDR - SW     1  5 0x00000000000000a1 ( 'it's - a spine' - 'leaf1' )
SW     1  5 0x00000000000000a1 2x HDR - SW     2  1 0x00000000000000b1 ( 'leaf1' - 'it's - a spine' )
SW     1  4 0x00000000000000a1 4x NDR - CA     5  1 0x0000000000000020 ( 'leaf1' - 'Mellanox Technologies Aggregation Node' )
SW     1  3 0x00000000000000a1 4x FDR10 - CA     6  2 0x0000000000000032 ( 'leaf1' - 'gpu02 mlx4_0' )
SW     1  2 0x00000000000000a1 ?? ???                                    'leaf1'
SW     1  1 0x00000000000000a1 4x ??? - CA     4  1 0x0000000000000011 ( 'leaf1' - 'gpu01 mlx5_0' )
CA     4  1 0x0000000000000011 4x ??? - SW     1  1 0x00000000000000a1 ( 'gpu01 mlx5_0' - 'leaf1' )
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

TEST_CASE("a list of ports gives the same, and its NICs are found by GUID") {
  const Wiring wiring = parse_wiring(small_ports, "map");
  REQUIRE(wiring.switch_links.size() == 1);
  CHECK(wiring.switch_links[0].rate.text() == "2xHDR");
  REQUIRE(wiring.host_links.size() == 2);
  CHECK(wiring.host_links[0].label() == "mlx4_0:2");
  CHECK(wiring.host_links[0].rate.text() == "4xFDR10");
  CHECK(wiring.host_links[1].rate.mbps() == 0);
  const NicPlace place = FabricMap(wiring).find_by_guid(0x32).value_or(NicPlace{});
  CHECK(place.switches == std::vector<std::string>{"it's - a spine", "leaf1"});
  CHECK(place.switch_port == 3);
}

TEST_CASE("a map that is cut at any byte is refused with a line, also before a prompt") {
  const std::string_view whole = GENERATE(small_dump, small_ports);
  const std::string prompt = GENERATE(as<std::string>{}, "", "\nufm (config) # ");
  // Without its last newline it is whole.
  for (std::size_t size = 0; size + 1 < whole.size(); ++size) {
    CAPTURE(size);
    CHECK_THROWS_WITH(parse_wiring(std::string(whole.substr(0, size)) + prompt, "map"), Mentions("map: line "));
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
               "```csv\nnode,device,switch,port\ngpu01\xC2\xA0,mlx5_0:2,leaf 1,7\n```\n",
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

TEST_CASE("a switch's port keeps its name, and has a number only if the name has just one") {
  const auto place = [](const std::string& port) {
    const FabricMap map(parse_wiring("node,device,switch,port\nn1,mlx5_0,a," + port, "map"));
    const NicPlace found = map.find_by_name("n1", "mlx5_0", 1).value_or(NicPlace{});
    return std::pair(found.switch_port.value_or(-1), found.switch_port_name.value_or(""));
  };
  CHECK(place("Port 7") == std::pair(7, std::string()));
  CHECK(place("Ethernet0") == std::pair(0, std::string("Ethernet0")));
  for (const std::string name : {"swp7s0", "Eth 1/7", "400GE1/0/7:2", "et-0/0/7.0", "1/7"})
    CHECK(place(name) == std::pair(-1, name));
}

TEST_CASE("a bad CSV map is refused with its line") {
  const auto refuses = [](const std::string& rows, const std::string& words) {
    CHECK_THROWS_WITH(parse_wiring("node,device,switch,port\nn1,mlx5_0,a,1\n" + rows, "map"), Mentions(words));
  };
  refuses("n2,mlx5_0,a", "line 3: the row has no port, so the table may be cut short");
  refuses("n2,mlx5_0,a,Ethernet17/", "line 3: 'Ethernet17/' is no port");
  refuses("n2,mlx5_0,a,n/a\n", "line 3: 'n/a' is no port");
  refuses("n2,mlx5_0,a,1/2\nn2,mlx5_0,a,1/3\n", "line 4: line 3 has n2 mlx5_0 on another switch port");
  refuses("n2,mlx5_0,a,7.5\n", "line 3: '7.5' is no port");
  refuses("\nn2,mlx5_0:x,a,2\n", "line 4: 'mlx5_0:x' is no device");
  refuses("n2,mlx5_0,\"a,2\n", "line 3: a quote is not closed");
  refuses("N1,mlx5_0,b,1\n", "line 3: line 2 has N1 mlx5_0 on another switch port");
  CHECK_THROWS_WITH(parse_wiring("node,device,port\n", "map"), Mentions("line 1: the header has no column switch"));
  CHECK_THROWS_WITH(parse_wiring("node,device,switch,port\n", "map"), Mentions("the table has no NIC"));
}

}  // namespace
}  // namespace rdma_probe::cabling
