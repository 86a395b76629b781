#include "gpu_nic/layout.hpp"

#include <random>

#include "base/error.hpp"
#include "base/text.hpp"
#include "support/catch.hpp"

namespace rdma_probe::gpu_nic {
namespace {

using namespace node;

const GpuNicLayout one_rail = {
    {{"eth1", "0000:06:00.0", {{"0000:04:00.0", {8, 9, 10, 11}}, {"0000:05:00.0", {12, 13, 14, 15}}}}}, 100000, 8, 8};

PciFunction on_switch(const std::string& address, const std::string& upstream_port) {
  return {.address = address, .host_bridge = "0000:00", .bridges = {"root " + upstream_port, upstream_port, address}};
}

NodeModel one_rail_node() {
  NodeModel model;
  model.gpus = {{on_switch("0000:04:00.0", "a")}, {on_switch("0000:05:00.0", "a")}};
  model.interfaces = {{.name = "docker0"},
                      {.name = "eth0", .pci = PciFunction{.address = "0000:00:0c.0", .host_bridge = "0000:00"}},
                      {.name = "eth1", .pci = on_switch("0000:06:00.0", "a")}};
  return model;
}

TEST_CASE("every spelling of the text format reads the same") {
  CHECK(parse_gpu_nic_layout(format_gpu_nic_layout(one_rail), "f") == one_rail);
  CHECK(parse_gpu_nic_layout(R"(# a comment with { and "
      gpu_rxq_configs: [< ifname: 'eth' "1", nic_pci_addr: "0000:06:00.0";
        gpu_infos: [{gpu_pci_addr: "0000:04:00.0" queue_ids: [010, 9] queue_ids: [] queue_ids: [0xA, 0Xb]},
                    {gpu_pci_addr: "0000:05:00.0" queue_ids: [12,13,14,15]}] >]
      tcpd_queue_size:8 rss_set_size : 8 max_rx_rules: 100000 # no line end)",
                             "f") == one_rail);
}

TEST_CASE("what the daemon would misread is refused with its line") {
  const auto refuses = [](const std::string& text, const std::string& message) {
    CHECK_THROWS_WITH(parse_gpu_nic_layout(text, "f"), Mentions(message));
  };
  refuses("\nmax_rx_rule: 1", "f:2: 'max_rx_rule' is not a field");
  refuses("max_rx_rules: 1\nmax_rx_rules: 2", "f:2: this field is given twice");
  refuses("max_rx_rules: 4000000000", "not a whole number in range");
  refuses("gpu_rxq_configs { ifname: eth1 }", "expected text in quotes");
  refuses("gpu_rxq_configs { ifname: \"eth1 }\n}", "f:1: the quote is not closed");
  refuses("gpu_rxq_configs { ifname: \"eth1; reboot\" }", "not an interface name");
  refuses("gpu_rxq_configs { }", "without an ifname");
  refuses("{\"gpu_rxq_configs\": []}", "expected a field's name, not '{'");
}

TEST_CASE("a damaged file gives a layout or a usage error") {
  const std::string whole = format_gpu_nic_layout(one_rail);
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string text = round % 2 == 0 ? whole : whole.substr(0, 1 + random() % whole.size());
    text[random() % text.size()] = static_cast<char>(random());
    try {
      layout_faults(parse_gpu_nic_layout(text, "f"));
    } catch (const UsageError&) {
      ++refused;
    }
  }
  CHECK(refused > 1000);
}

TEST_CASE("the layout is generated from the PCI tree") {
  NodeModel model = one_rail_node();
  CHECK(generate_gpu_nic_layout(model) == one_rail);
  CHECK(layout_faults(one_rail).empty());
  CHECK(layout_mismatches(one_rail, model).empty());
  model.interfaces.push_back({.name = "eth2", .pci = on_switch("0000:07:00.0", "a")});
  CHECK(generate_gpu_nic_layout(model).gpu_rxq_configs.at(1).gpu_infos.at(0).queue_ids.size() == 8);
  model.gpus.push_back({on_switch("0000:84:00.0", "b")});
  CHECK_THROWS_WITH(generate_gpu_nic_layout(model), Mentions("GPU 0000:84:00.0 shares a PCIe switch with no"));
  CHECK_THROWS_WITH(generate_gpu_nic_layout({}), Mentions("no NVIDIA GPU"));
}

TEST_CASE("faults and mismatches are named") {
  GpuNicLayout layout = one_rail;
  layout.max_rx_rules.reset();
  layout.gpu_rxq_configs[0].ifname = "eth0";
  layout.gpu_rxq_configs[0].gpu_infos[1] = {"0000:0A:00.0", {8, 16}};
  const std::string faults = join(layout_faults(layout), "\n");
  for (const char* fault : {"max_rx_rules", "queue 8 twice", "queue 16 of eth0 is outside 8 to 15", "lower case"}) {
    CHECK_THAT(faults, Mentions(fault));
  }
  CHECK(layout_mismatches(layout, one_rail_node()) ==
        std::vector<std::string>{"eth0 is at 0000:00:0c.0, not at 0000:06:00.0",
                                 "GPU 0000:04:00.0 and eth0 are not on one PCIe switch",
                                 "this node has no GPU at 0000:0a:00.0", "GPU 0000:05:00.0 is left out"});
}

}  // namespace
}  // namespace rdma_probe::gpu_nic
