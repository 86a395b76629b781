#include "transport/job_path.hpp"

#include <cstdlib>

#include "base/text.hpp"
#include "node/addresses.hpp"
#include "node/affinity.hpp"
#include "node/nccl_topology.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"

namespace rdma_probe::transport {
namespace {

node::NcclSettings nccl_files(std::string_view home, std::string_view site = "") {
  for (const char* name : {"NCCL_IB_HCA", "NCCL_IB_GID_INDEX", "NCCL_IB_TC", "NCCL_IB_PKEY"}) unsetenv(name);
  const Scratch folder;
  return node::NcclSettings({folder.write("home", home), folder.path() / "absent", folder.write("site", site)});
}

std::string ports_used(const std::string& list) {
  const node::NcclSettings nccl = nccl_files("NCCL_IB_HCA=" + list);
  std::vector<std::string> used;
  for (const auto& [name, port] : {std::pair{"mlx5_1", 1}, {"mlx5_1", 2}, {"mlx5_10", 1}, {"irdma0", 1}}) {
    if (nccl.uses({.name = name, .port = port, .kind = NicKind::roce}) != false)
      used.push_back(name + std::string(port - 1, '+'));
  }
  return join(used, " ");
}

TEST_CASE("NCCL_IB_HCA takes prefixes, exact names, ports and exclusion as NCCL does") {
  CHECK(ports_used("") == "mlx5_1 mlx5_1+ mlx5_10 irdma0");
  CHECK(ports_used("mlx5_1") == "mlx5_1 mlx5_1+ mlx5_10");
  CHECK(ports_used("=mlx5_1") == "mlx5_1 mlx5_1+");
  CHECK(ports_used("=mlx5_1:2,irdma0:1:0") == "mlx5_1+ irdma0");
  CHECK(ports_used("^mlx5") == "irdma0");
  CHECK(ports_used("^=mlx5_1:1") == "mlx5_1+ mlx5_10 irdma0");
  CHECK_FALSE(nccl_files("NCCL_IB_HCA=mlx5").uses({.name = "rdmap0s0", .kind = NicKind::efa}).has_value());
}

TEST_CASE("the environment comes first, then the user's file, then the site's") {
  setenv("NCCL_IB_SL", "3", 1);
  const auto nccl = nccl_files("# NCCL_IB_PKEY=9\r\nNCCL_IB_SL=4\r\nNCCL_IB_TC=0x6a\r\nNCCL_IB_TC=1\r\n",
                               "NCCL_IB_TC=2\nNCCL_IB_PKEY=1\nNCCL_IB_GID_INDEX=-1\nnonsense");
  unsetenv("NCCL_IB_SL");
  CHECK(nccl.number("NCCL_IB_SL", 15) == 3);
  CHECK(nccl.number("NCCL_IB_TC", 255) == 106);
  CHECK(nccl.number("NCCL_IB_PKEY", 255) == 1);
  CHECK_FALSE(nccl.number("NCCL_IB_GID_INDEX", 255));
}

TEST_CASE("a GID is chosen by family, range and version as NCCL chooses it") {
  Nic nic{.kind = NicKind::roce};
  for (const char* text : {"fe80::1", "192.0.2.10", "198.51.100.10", "2001:db8::a", "2001:db8:1::a"}) {
    for (const AddressType type : {AddressType::roce_v1, AddressType::roce_v2})
      nic.addresses.push_back({type, text, static_cast<int>(nic.addresses.size())});
  }
  const auto chosen = [&](const char* settings) { return nccl_files(settings).gid_index_for(nic); };
  CHECK_FALSE(chosen(""));
  CHECK(chosen("NCCL_IB_ADDR_RANGE=198.51.96.0/20") == 5);
  CHECK(chosen("NCCL_IB_ADDR_RANGE=198.51.100.0/24\nNCCL_IB_ROCE_VERSION_NUM=1") == 4);
  CHECK(chosen("NCCL_IB_ADDR_RANGE=198.51.100.0/24\nNCCL_IB_GID_INDEX=3") == 3);
  CHECK(chosen("NCCL_IB_ADDR_FAMILY=AF_INET6") == 7);
  CHECK(chosen("NCCL_IB_ADDR_FAMILY=AF_INET6\nNCCL_IB_ADDR_RANGE=2001:db8:1::/48") == 9);
  CHECK(chosen("NCCL_IB_ADDR_RANGE=203.0.113.0/24") == 0);
  CHECK(chosen("NCCL_IB_ADDR_RANGE=2001:db8::/48") == 3);
  CHECK(chosen("NCCL_IB_ADDR_RANGE=198.51.100.0/33") == 3);
  CHECK(chosen("NCCL_IB_ADDR_RANGE=198.51.100.0") == 3);
}

TEST_CASE("a topology file that is cut short, or lists no GPU, moves nothing") {
  const auto distance_with = [](std::string_view xml) {
    node::NodeModel model{.gpus = {{.pci = {.address = "0001:00:00.0"}}},
                          .nics = {{.pci = PciFunction{.address = "0101:00:00.1"}}}};
    node::place_as_in_nccl_topology(xml, model);
    return node::pci_distance(model.gpus[0], model.nics[0]);
  };
  const std::string start =
      R"(<system><cpu numaid="0"><pci busid="ffff:ff:01.0"><pci busid='0101:00:00.0'><nic/></pci>)";
  CHECK(distance_with(start + R"(<pci busid="0001:00:00.0"/></pci></cpu></system>)") == PciDistance::pcie_switch);
  CHECK(distance_with(start + R"(</pci><pci busid="0001:00:00.0"/></cpu></system>)") == PciDistance::host_bridge);
  CHECK(distance_with(start + "</pci></cpu></system>") == PciDistance::numa);
  CHECK(distance_with(start + R"(<pci busid="0001:00:00.0"/></p)") == PciDistance::numa);
}

TEST_CASE("options override NCCL's settings, which then are not recorded as followed") {
  const Nic roce{.name = "mlx5_0",
                 .kind = NicKind::roce,
                 .addresses = {{AddressType::roce_v2, "192.0.2.1", 3}, {AddressType::roce_v2, "198.51.100.1", 5}}};
  Inventory inventory{.nics = {{roce}}};
  LinkSettings link{.traffic_class = 8};
  unsetenv("NCCL_IB_SL");
  follow_nccl_settings(nccl_files("NCCL_IB_TC=106\nNCCL_IB_SL=5\nNCCL_IB_GID_INDEX=5"), link, inventory);
  CHECK(link.traffic_class == 8);
  CHECK(link.service_level == 5);
  CHECK(inventory.nccl_settings.size() == 2);
  CHECK(node::best_address(inventory.nics[0].nic) == 1U);
  CHECK(node::best_address(inventory.nics[0].nic, {.gid_index = 3}) == 0U);
  inventory.nics[0].nic.job_gid_index = 7;
  CHECK_THAT(node::explain_no_address(inventory.nics[0].nic), Mentions("NCCL_IB_GID_INDEX") && Mentions("192.0.2.1"));
}

}  // namespace
}  // namespace rdma_probe::transport
