#include <atomic>

#include "node/addresses.hpp"
#include "node/affinity.hpp"
#include "node/counters.hpp"
#include "node/discovery.hpp"
#include "node/ethtool.hpp"
#include "node/partitions.hpp"
#include "node/patience.hpp"
#include "node/rates.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"

namespace rdma_probe::node {
namespace {

// As the kernel fills a table: v1 then v2 for each address. The subnets are /24 and /64.
Nic roce_port(const std::vector<std::string>& addresses, bool has_v2 = true) {
  Nic nic{.name = "mlx5_0", .kind = NicKind::roce, .netdev = "eth1"};
  for (const std::string& text : addresses) {
    for (const AddressType type : {AddressType::roce_v1, AddressType::roce_v2}) {
      if (type == AddressType::roce_v2 && !has_v2) continue;
      nic.addresses.push_back({type, text, static_cast<int>(nic.addresses.size()), std::nullopt, "eth1"});
    }
  }
  return nic;
}

std::string chosen(const Nic& server, const Nic& client, const AddressWishes& wishes = {}) {
  const auto pair = choose_addresses(server, client, wishes);
  if (!pair) return "none";
  return std::to_string(pair->server) + " " + std::to_string(pair->client) + (pair->same_subnet ? " near" : "");
}

TEST_CASE("both ends agree on family and version") {
  const Nic server = roce_port({"fe80::1", "2001:db8::1", "192.0.2.1", "198.51.100.1"});
  CHECK(best_address(server) == 5U);
  CHECK(chosen(server, roce_port({"fe80::2", "192.0.2.2"})) == "5 3 near");
  CHECK(chosen(server, roce_port({"203.0.113.2", "198.51.100.2"})) == "7 3 near");
  CHECK(chosen(server, roce_port({"203.0.113.2", "2001:db8::2"})) == "3 3 near");
  CHECK(chosen(server, roce_port({"fe80::2", "203.0.113.2"})) == "5 3");
  CHECK(chosen(server, roce_port({"fe80::2", "192.0.2.2"}, false)) == "4 1 near");
  CHECK(chosen(server, roce_port({"169.254.0.2", "fe80::2"})) == "1 3");
  CHECK(chosen(roce_port({"192.0.2.1"}), roce_port({"2001:db8::2"})) == "none");
  CHECK_THAT(explain_no_address_pair(roce_port({"192.0.2.1"}), roce_port({"2001:db8::2"})), Mentions("same family"));
}

TEST_CASE("the longer prefix decides what is one subnet") {
  Nic server = roce_port({"192.0.2.1"}, false);
  Nic client = roce_port({"192.0.2.130"}, false);
  CHECK(chosen(server, client) == "0 0 near");
  client.addresses[0].prefix_length = 25;
  CHECK(chosen(server, client) == "0 0");
  CHECK(subnet_of(client.addresses[0]) == "192.0.2.128/25");
}

TEST_CASE("wishes narrow the choice, and are explained when nothing is left") {
  Nic nic = roce_port({"192.0.2.1", "198.51.100.1"});
  nic.addresses[2].netdev = nic.addresses[3].netdev = "eth1.200";
  CHECK(chosen(nic, nic, {.gid_index = 0}) == "0 0 near");
  CHECK(chosen(nic, nic, {.netdevs = {"eth1.200"}}) == "3 3 near");
  CHECK(chosen(nic, nic, {.gid_index = 9}) == "none");
  CHECK_THAT(explain_no_address(nic, {.gid_index = 9}), Mentions("GID index 9") && Mentions("198.51.100.1"));
  CHECK_THAT(explain_no_address(roce_port({})), Mentions("bring eth1 up"));
}

TEST_CASE("InfiniBand and EFA take their first GID, and interfaces go by IP") {
  const Nic infiniband{
      .addresses = {{AddressType::infiniband, "fe80::1", 0, 64}, {AddressType::infiniband, "fec0::1", 1, 64}}};
  const Nic efa{.addresses = {{AddressType::efa, "fe80::2", 0}}};
  const Nic plain{.addresses = {{AddressType::ip, "fe80::3"}, {AddressType::ip, "2001:db8::3"}}};
  CHECK(chosen(infiniband, infiniband, {.netdevs = {"ib0"}}) == "0 0 near");
  CHECK(chosen(efa, efa) == "0 0 near");
  CHECK(chosen(plain, plain, {.gid_index = 3}) == "1 1 near");
  CHECK(chosen(infiniband, efa) == "none");
}

TEST_CASE("counter deltas allow for wrap, reset, units and loss") {
  const CounterSnapshot before{{{"out_of_buffer", 0xfffffffe},
                                {"port_xmit_data", 10},
                                {"port_rcv_data", 0xffffff00},
                                {"packet_seq_err", 500},
                                {"still", 7},
                                {"lost", 1}}};
  const CounterSnapshot after{{{"out_of_buffer", 3},
                               {"port_xmit_data", 20},
                               {"port_rcv_data", 1},
                               {"packet_seq_err", 2},
                               {"still", 7},
                               {"new", 9}}};
  const CounterValues deltas = counter_deltas(before, after);
  CHECK(deltas ==
        CounterValues{{"out_of_buffer", 5}, {"port_xmit_bytes", 40}, {"port_rcv_bytes", 4}, {"packet_seq_err", 2}});
  CHECK(bytes_sent(deltas) == 40U);
  CHECK_FALSE(bytes_received({{"rcvd_pkts", 5}}));
  CHECK(counter_meaning("completer_retry_err").kind == CounterClass::retry);
  CHECK(counter_meaning("unheard_of").explanation.empty());
}

TEST_CASE("a packet that TCP resent because it was late is no loss") {
  CHECK(loss_events({{"retrans_pkts", 5}}) == 5);
  CHECK(loss_events({{"retrans_pkts", 5}, {"needless_retrans_pkts", 3}}) == 2);
  CHECK(loss_events({{"retrans_pkts", 2}, {"needless_retrans_pkts", 3}}) == 0);
}

TEST_CASE("a snapshot takes the wide counters and passes over those without a value") {
  const Scratch root;
  const Path port = "sys/class/infiniband/mlx4_0/ports/2";
  root.write(port / "counters/port_rcv_data", "4294967295\n");
  root.write(port / "counters_ext/port_rcv_data_64", "5000000000\n");
  root.write(port / "counters/symbol_error", "N/A (no PMA)\n");
  root.write(port / "hw_counters/lifespan", "12\n");
  const CounterSnapshot snapshot = read_counters({.name = "mlx4_0", .port = 2}, root.path());
  CHECK(snapshot.values == CounterValues{{"port_rcv_data", 5000000000}});
  CHECK(snapshot.lifespan == 12ms);
}

TEST_CASE("the line rate is the lower of the link and PCIe") {
  Nic nic{.kind = NicKind::infiniband, .rate_gbps = 40, .lanes = "4X QDR"};
  CHECK(line_rate_gbps(nic).value_or(0) == Approx(31.8).margin(0.05));
  nic = {.kind = NicKind::roce, .rate_gbps = 100, .mtu_bytes = 1024};
  CHECK(line_rate_gbps(nic).value_or(0) == Approx(92.6).margin(0.05));
  nic.pci = PciFunction{.link = PcieLink{8, 8}, .max_link = PcieLink{8, 16}};
  CHECK(line_rate_gbps(nic).value_or(0) == Approx(60.2).margin(0.05));
  CHECK(pcie_degraded(*nic.pci));
  nic.rate_gbps.reset();
  CHECK_FALSE(line_rate_gbps(nic));
}

TEST_CASE("other vendors' byte counters and link statistics are understood") {
  CHECK(bytes_sent({{"ip4OutOctets", 5}, {"ip6OutOctets", 2}}) == 7U);
  CHECK(bytes_received({{"rx_rdma_ucast_bytes", 9}}) == 9U);
  CounterValues totals;
  add_link_statistics(
      {{"rx_prio0_pause", 1}, {"rx_prio3_pause", 2}, {"rx_prio3_pause_duration", 900}, {"rx0_bytes", 4}}, totals);
  add_link_statistics({{"rx_pfc_frames", 4}, {"rx_fec_uncorrectable_blocks", 6}}, totals);
  CHECK(totals == CounterValues{{"rx_pfc_frames", 7}, {"fec_uncorrected_errors", 6}});
  CHECK(read_ethtool_statistics("no-such-netdev").empty());
  CHECK(counter_is_stuck("link_downed", 255));
  CHECK_FALSE(counter_is_stuck("symbol_error", 255));
}

TEST_CASE("two ends agree on a partition whatever its index at each") {
  const auto indexes = [](const PartitionKeys& server, const PartitionKeys& client) {
    const auto shared = choose_partition(server, client);
    return shared ? std::pair(shared->server.index, shared->client.index) : std::pair(-1, -1);
  };
  CHECK(indexes({{0, 0xffff}}, {{0, 0xffff}}) == std::pair(0, 0));
  CHECK(indexes({{0, 0x7fff}, {1, 0x8001}, {2, 0x8002}}, {{0, 0x7fff}, {1, 0x8002}, {5, 0x8001}}) == std::pair(1, 5));
  CHECK(indexes({{0, 0xffff}, {1, 0x8001}}, {{0, 0x7fff}, {2, 0x8001}}) == std::pair(1, 2));
  CHECK(indexes({{0, 0xffff}}, {{0, 0x7fff}, {1, 0x8001}}) == std::pair(0, 0));
  CHECK(indexes({{0, 0x7fff}, {1, 0x8001}}, {{0, 0x7fff}, {1, 0x8002}}) == std::pair(-1, -1));
}

TEST_CASE("the nearer of nested switches wins, and a port that is up beats its uncabled twin") {
  const auto under = [](std::vector<std::string> bridges) {
    return PciFunction{.host_bridge = "0000:00", .bridges = std::move(bridges)};
  };
  const NodeModel model{.gpus = {{.pci = under({"top", "left"})}, {.pci = under({"top", "right"})}},
                        .nics = {{.name = "a", .state = "down", .pci = under({"top", "right"})},
                                 {.name = "b", .state = "active", .pci = under({"top", "right"})},
                                 {.name = "c", .state = "down", .pci = under({"top", "left"})}}};
  const auto affinity = gpu_affinity(model);
  CHECK(affinity[0].nics == std::vector<std::string>{"c"});
  CHECK(affinity[1].nics == std::vector<std::string>{"b"});
  CHECK(affinity[1].nearest == std::vector<std::string>{"a", "b"});
}

TEST_CASE("one host bridge does not hide that NUMA nodes differ") {
  const Gpu gpu{.pci = {.host_bridge = "0000:00"}, .numa_node = 0, .package = 0};
  CHECK(pci_distance(gpu, {.pci = gpu.pci, .numa_node = 0, .package = 0}) == PciDistance::host_bridge);
  CHECK(pci_distance(gpu, {.pci = gpu.pci, .numa_node = 1, .package = 0}) == PciDistance::package);
  CHECK(pci_distance(gpu, {.pci = gpu.pci, .numa_node = 2, .package = 1}) == PciDistance::remote);
}

TEST_CASE("jobs that block do not keep the others from finishing") {
  const auto released = std::make_shared<std::atomic<bool>>(false);
  std::vector<std::function<int()>> jobs(4, [released] {
    while (!*released) std::this_thread::sleep_for(5ms);
    return 0;
  });
  jobs.emplace_back([] { return 5; });
  const auto results = run_with_patience(jobs, 300ms);
  *released = true;
  CHECK(results == std::vector<std::optional<int>>{{}, {}, {}, {}, 5});
  CHECK(run_with_patience<int>({}, 1ms).empty());
}

TEST_CASE("a refresh sees new port states and keeps the rest") {
  const Scratch root;
  const Path state = "sys/class/infiniband/mlx5_0/ports/1/state";
  root.write(state, "4: ACTIVE\n");
  root.write("etc/machine-id", "abc\n");
  NodeModel model = discover_fabric(root.path());
  root.write(state, "2: INIT\n");
  refresh_ports(model, root.path(), 10s);
  REQUIRE(model.nics.size() == 1);
  CHECK(model.nics[0].state == "init");
  CHECK(model.machine_id == "abc");
}

TEST_CASE("a refresh keeps what only root could read") {
  const Scratch root;
  const Path device = "sys/class/infiniband/mlx5_0";
  root.write(device / "ports/1/state", "4: ACTIVE\n");
  root.write(device / "device/uevent", "PCI_SLOT_NAME=0000:03:00.0\n");
  const Path data = root.write(device / "device/vpd", std::string("\x90\x14\x00SN\x03"
                                                                  "A12V0\x0bSMDL=SW_MNG",
                                                                  23));
  NodeModel model = discover_fabric(root.path());
  std::filesystem::remove(data);
  refresh_ports(model, root.path(), 10s);
  CHECK(model.nics.at(0).card.value_or(CardIdentity{}).serial == "A12");
  CHECK(model.nics.at(0).management_only == "it manages the NVSwitches");
}

TEST_CASE("a capture of this machine describes it as the machine itself does") {
  const NodeCapture live = capture_node({});
  const Scratch folder;
  const NodeModel saved = discover_node({.xml = folder.write("node.xml", live.hwloc_xml)});
  CHECK_FALSE(saved.cpus.cores.empty());
  CHECK(saved.cpus.cores.size() == live.model.cpus.cores.size());
  CHECK(saved.gpus.size() == live.model.gpus.size());
}

}  // namespace
}  // namespace rdma_probe::node
