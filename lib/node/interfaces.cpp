#include "node/interfaces.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <net/if_arp.h>

#include <array>
#include <bit>
#include <memory>

#include "node/netdevs.hpp"
#include "node/pci.hpp"
#include "node/pcie_path.hpp"

namespace rdma_probe::node {
namespace {

const std::uint8_t* address_bytes(const sockaddr* address, int family) {
  if (family == AF_INET) {
    return reinterpret_cast<const std::uint8_t*>(&reinterpret_cast<const sockaddr_in*>(address)->sin_addr);
  }
  return reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr.s6_addr;
}

NicAddress ip_address_of(const ifaddrs& entry, const std::string& interface) {
  const int family = entry.ifa_addr->sa_family;
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(family, address_bytes(entry.ifa_addr, family), text.data(), text.size());
  NicAddress address{.type = AddressType::ip, .text = text.data(), .netdev = interface};
  if (entry.ifa_netmask != nullptr) {
    const std::uint8_t* mask = address_bytes(entry.ifa_netmask, family);
    int length = 0;
    for (int i = 0; i < (family == AF_INET ? 4 : 16); ++i) length += std::popcount(mask[i]);
    address.prefix_length = length;
  }
  return address;
}

std::string state_from_sysfs(const SysfsFolder& folder) {
  const std::string state = folder.text("operstate").value_or("unknown");
  return state == "up" ? "active" : state == "unknown" ? state : "down";
}

// `take` gets each entry with its interface's name, and its IP address if it has one.
template <class Take>
void for_each_live_entry(const Take& take) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return;
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const std::string_view label = entry->ifa_name;
    const std::string name(label.substr(0, label.find(':')));  // eth0:1 is an address of eth0
    const int family = entry->ifa_addr != nullptr ? entry->ifa_addr->sa_family : AF_UNSPEC;
    const bool has_ip = family == AF_INET || family == AF_INET6;
    take(*entry, name, has_ip ? std::optional(ip_address_of(*entry, name)) : std::nullopt);
  }
}

}  // namespace

InterfaceTable list_live_interfaces() {
  InterfaceTable table;
  for_each_live_entry([&](const ifaddrs& entry, const std::string& name, const std::optional<NicAddress>& address) {
    if ((entry.ifa_flags & IFF_LOOPBACK) != 0) return;
    table[name].running = (entry.ifa_flags & IFF_RUNNING) != 0;
    if (address) table[name].addresses.push_back(*address);
  });
  return table;
}

std::vector<LabelledAddress> list_live_addresses() {
  std::vector<LabelledAddress> all;
  for_each_live_entry([&](const ifaddrs& entry, const std::string&, const std::optional<NicAddress>& address) {
    if (address) all.push_back({entry.ifa_name, (entry.ifa_flags & IFF_RUNNING) != 0, *address});
  });
  return all;
}

Nic read_interface(const std::string& name, const InterfaceAddresses* live, const Path& sysroot, Problems& problems) {
  const SysfsFolder folder(sysroot / "sys/class/net" / name, problems);
  Nic nic{.name = name, .kind = NicKind::ethernet, .netdev = name};
  nic.state = live == nullptr ? state_from_sysfs(folder) : live->running ? "active" : "down";
  if (live != nullptr) nic.addresses = live->addresses;
  nic.mtu_bytes = folder.number("mtu");

  auto place = pci_place_of_class_device(folder.path(), sysroot);
  if (!place) return nic;
  const SysfsFolder card(place->folder, problems);
  nic.pci = std::move(place->function);
  nic.numa_node = read_pci_identity(card, *nic.pci);
  if (place->behind_bus) return nic;
  read_pcie_links(card, *nic.pci);
  // IP over InfiniBand shows the port's rate, which it never comes near.
  if (nic.active() && folder.number("type") != ARPHRD_INFINIBAND) nic.rate_gbps = netdev_rate_gbps(name, sysroot);
  return nic;
}

}  // namespace rdma_probe::node
