#include "node/ports.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "node/netdevs.hpp"
#include "node/partitions.hpp"
#include "node/pci.hpp"
#include "node/pcie_path.hpp"

namespace rdma_probe::node {
namespace {

// "4: ACTIVE" and "100 Gb/sec (4X EDR)" both start with their number.
template <class Number>
std::optional<Number> leading_number(std::string_view text) {
  return parse_number<Number>(text.substr(0, text.find_first_of(": ")));
}

NicKind port_kind(const Nic& device, std::optional<int> node_type, const std::string& link_layer) {
  constexpr int channel_adapter = 1;
  constexpr int rnic = 4;
  if (node_type == rnic) return NicKind::iwarp;
  if (!device.software && device.pci && device.pci->vendor_id == pci_vendor_amazon) return NicKind::efa;
  if (link_layer == "Unknown") {
    const bool named_like_efa = device.name.starts_with("efa") || device.name.starts_with("rdmap");
    return named_like_efa && (!device.pci || device.pci->vendor_id == 0) ? NicKind::efa : NicKind::other;
  }
  if (node_type.value_or(channel_adapter) != channel_adapter) return NicKind::other;
  return link_layer == "Ethernet" ? NicKind::roce : link_layer == "InfiniBand" ? NicKind::infiniband : NicKind::other;
}

void read_rate(const SysfsFolder& port, Nic& nic) {
  // A port that is down shows a made-up rate, and so does a software device.
  if (nic.software || nic.state == "down" || nic.state == "unknown") return;
  const auto text = port.text("rate");
  if (!text) return;
  const auto gbps = leading_number<double>(*text);
  if (!gbps || *gbps < 0) port.reject("rate", *text);
  if (gbps > 0) nic.rate_gbps = gbps;
  const std::size_t open = text->find('(');
  if (nic.kind == NicKind::infiniband && open != std::string::npos && text->ends_with(")")) {
    nic.lanes = text->substr(open + 1, text->size() - open - 2);
  }
}

std::string netdev_of_port(const SysfsFolder& device, int port) {
  const auto names = list_folder(device.path() / "device/net");
  if (names.size() == 1 && port == 1) return names.front();
  for (const std::string& name : names) {
    if (device.number(fmt::format("device/net/{}/dev_port", name)).value_or(0) == port - 1) return name;
  }
  return "";
}

// sysfs does not show the RDMA MTU. On Ethernet the kernel takes the largest that fits the interface's with headers.
std::optional<int> rdma_mtu_over(const std::string& netdev, const PortSource& source, Problems& problems) {
  constexpr int header_bytes = 96;
  if (netdev.empty()) return std::nullopt;
  const long ip_mtu = SysfsFolder(source.sysroot / "sys/class/net" / netdev, problems).number("mtu").value_or(0);
  for (int mtu = 4096; mtu >= 256; mtu /= 2) {
    if (mtu + header_bytes <= ip_mtu) return mtu;
  }
  return std::nullopt;
}

void read_addresses(const SysfsFolder& device, const SysfsFolder& port, const PortSource& source, Nic& nic) {
  if (nic.kind != NicKind::iwarp && nic.kind != NicKind::other) nic.addresses = read_gid_table(port, nic, source);
  if (nic.netdev.empty() && !nic.addresses.empty()) nic.netdev = nic.addresses.front().netdev;
  if (nic.netdev.empty() && nic.kind == NicKind::iwarp) nic.netdev = port.text("gid_attrs/ndevs/0").value_or("");
  if (nic.netdev.empty() && nic.kind != NicKind::efa) nic.netdev = netdev_of_port(device, nic.port);
  if (nic.kind != NicKind::iwarp || !source.live_interfaces) return;
  const auto interface = source.live_interfaces->find(nic.netdev);
  if (interface != source.live_interfaces->end()) nic.addresses = interface->second.addresses;
}

double bond_rate_gbps(const Bond& bond) {
  double rate_gbps = 0;
  for (const BondMember& member : bond.members) {
    const double own_gbps = member.up ? member.rate_gbps.value_or(0) : 0;
    rate_gbps = bond.spreads_traffic() ? rate_gbps + own_gbps : std::max(rate_gbps, own_gbps);
  }
  return rate_gbps;
}

// The port's own `rate` is rounded to an InfiniBand rate, and on a bond it is one member's.
void read_ethernet_link(const SysfsFolder& device, const Path& sysroot, Nic& nic) {
  if (nic.software) return;
  const std::string base = base_netdev(nic.netdev, sysroot);
  nic.bond = read_bond(base, nic.pci, sysroot);
  const std::string own = netdev_of_port(device, nic.port);
  const std::string& netdev = own.empty() ? base : own;
  if (nic.card && !netdev.empty()) nic.card->mac = read_attribute(sysroot / "sys/class/net" / netdev / "address");
  if (nic.state == "down" || nic.state == "unknown" || netdev.empty()) return;
  if (const auto rate_gbps = netdev_rate_gbps(netdev, sysroot)) nic.rate_gbps = rate_gbps;
  if (nic.bond && bond_rate_gbps(*nic.bond) > 0) nic.rate_gbps = bond_rate_gbps(*nic.bond);
}

void read_port(const SysfsFolder& device, std::optional<int> node_type, const PortSource& source, Nic& nic) {
  const SysfsFolder port = device.child(fmt::format("ports/{}", nic.port));
  const auto state = port.required_text("state");
  nic.state = port_state_name(leading_number<int>(state.value_or("")).value_or(-1));
  if (state && nic.state == "unknown") port.reject("state", *state);
  // Kernels that knew only InfiniBand have no link_layer.
  const auto link_layer = port.text("link_layer").value_or(errno == ENOENT ? "InfiniBand" : "");
  nic.kind = port_kind(nic, node_type, link_layer);
  read_rate(port, nic);
  read_addresses(device, port, source, nic);
  if (nic.kind == NicKind::infiniband) {
    const long lid = port.number("lid").value_or(0);
    if (lid > 0 && lid < 0xffff) nic.lid = lid;
    nic.partition_keys = read_partition_keys(port);
  } else if (nic.is_rdma_on_ethernet()) {
    read_ethernet_link(device, source.sysroot, nic);
    if (nic.kind == NicKind::roce && nic.state == "down" &&
        port.text("phys_state").value_or("Disabled").ends_with("Disabled"))
      nic.unused = true;
    nic.mtu_bytes = rdma_mtu_over(nic.netdev, source, device.problems());
    const std::string setting = device.text(fmt::format("tc/{}/traffic_class", nic.port)).value_or("");
    nic.traffic_class = parse_number<std::uint8_t>(find_field(setting, "Global tclass", '=').value_or(""));
  }
}

// What the ports of a device have in common. A software device is where its parent interface is.
Nic read_card(const std::string& name, const SysfsFolder& device, const PortSource& source) {
  const Path& sysroot = source.sysroot;
  Nic card{.name = name};
  const auto parent = device.text("parent");
  card.software = parent.has_value();
  card.netdev = parent.value_or("");
  if (!card.software) card.firmware = device.text("fw_ver").value_or("");
  auto place = pci_place_of_class_device(parent ? sysroot / "sys/class/net" / *parent : device.path(), sysroot);
  if (!place) {
    const long numa_node = card.software ? -1 : device.number("device/numa_node").value_or(-1);
    if (numa_node >= 0) card.numa_node = numa_node;
    if (!card.software) card.card = read_card_identity(device, std::nullopt);
    return card;
  }
  const SysfsFolder function(place->folder, device.problems());
  card.pci = std::move(place->function);
  card.numa_node = read_pci_identity(function, *card.pci);
  if (card.software) return card;
  read_pcie_links(function, *card.pci);
  if (const auto driver = link_target(place->folder / "driver")) card.driver = driver->filename();
  card.card = read_card_identity(device, card.pci);
  if (!source.hurried) read_lasting_facts(place->folder, source.slots, card);
  return card;
}

}  // namespace

std::string port_state_name(int number) {
  constexpr std::array names{"down", "down", "init", "armed", "active", "active"};
  return number >= 0 && number < static_cast<int>(names.size()) ? names[number] : "unknown";
}

std::vector<Nic> read_rdma_device(const std::string& name, const PortSource& source, Problems& problems) {
  const SysfsFolder device(source.sysroot / "sys/class/infiniband" / name, problems);
  const Nic card = read_card(name, device, source);
  const auto node_type = leading_number<int>(device.text("node_type").value_or(""));
  std::vector<Nic> ports;
  for (const std::string& entry : list_folder(device.path() / "ports")) {
    const auto number = parse_number<int>(entry);
    if (!number) continue;
    Nic& nic = ports.emplace_back(card);
    nic.port = *number;
    read_port(device, node_type, source, nic);
  }
  if (ports.empty() && device)
    problems.push_back(fmt::format("cannot list any port in {}/ports", device.path().string()));
  return ports;
}

}  // namespace rdma_probe::node
