#include "node/netdevs.hpp"

#include <fmt/format.h>
#include <net/if_arp.h>

#include <algorithm>
#include <array>

#include "node/pci.hpp"

namespace rdma_probe::node {
namespace {

// The kernel stacks interfaces no deeper.
constexpr int most_netdev_layers = 8;

Path netdev_folder(const std::string& netdev, const Path& sysroot) { return sysroot / "sys/class/net" / netdev; }

std::string netdev_text(const std::string& netdev, const Path& sysroot, const char* attribute) {
  return read_attribute(netdev_folder(netdev, sysroot) / attribute).value_or("");
}

// The interface and those under it, from the top, as far as a bond or anything else that has several.
std::vector<std::string> netdev_stack(const std::string& netdev, const Path& sysroot) {
  constexpr std::string_view prefix = "lower_";
  std::vector<std::string> stack{netdev};
  while (stack.size() < most_netdev_layers) {
    auto entries = list_folder(netdev_folder(stack.back(), sysroot));
    if (std::count(entries.begin(), entries.end(), "bonding") > 0) break;
    std::erase_if(entries, [&](const std::string& entry) { return !entry.starts_with(prefix); });
    if (entries.size() != 1) break;
    stack.push_back(entries.front().substr(prefix.size()));
  }
  return stack;
}

bool is_tunnel(const std::string& netdev, const Path& sysroot) {
  constexpr std::array<std::string_view, 7> kinds{"vxlan",  "geneve",  "gretap",   "ip6gretap",
                                                  "erspan", "bareudp", "wireguard"};
  constexpr int ip6_gre = 823;
  constexpr std::array<int, 6> link_types{ARPHRD_TUNNEL, ARPHRD_TUNNEL6, ARPHRD_SIT,
                                          ARPHRD_IPGRE,  ip6_gre,        ARPHRD_NONE};
  const std::string kind = find_field(netdev_text(netdev, sysroot, "uevent"), "DEVTYPE", '=').value_or("");
  const int link_type = parse_number<int>(netdev_text(netdev, sysroot, "type")).value_or(ARPHRD_ETHER);
  return std::count(kinds.begin(), kinds.end(), kind) + std::count(link_types.begin(), link_types.end(), link_type) > 0;
}

// A card that bonds in hardware keeps one RDMA device for all its functions. Any other bond leaves each RDMA device
// with its own port.
bool shares_rdma_device(const std::string& member, const PciFunction& pci, const Path& sysroot) {
  const auto place = pci_place_of_class_device(netdev_folder(member, sysroot), sysroot);
  if (!place || place->function.address == pci.address) return true;
  return list_folder(place->folder / "infiniband").empty() &&
         read_attribute(place->folder / "vendor") == fmt::format("{:#06x}", pci.vendor_id);
}

BondMember read_bond_member(const std::string& netdev, const Bond& bond, const Path& sysroot) {
  const std::string link = netdev_text(netdev, sysroot, "bonding_slave/mii_status");
  const bool has_link = (link.empty() || link == "up") && netdev_text(netdev, sysroot, "operstate") != "down";
  // With LACP, a member that the switch left out of the aggregate keeps its link and carries nothing.
  const bool left_out = bond.spreads_traffic() && netdev_text(netdev, sysroot, "bonding_slave/state") == "backup";
  return {netdev, has_link && !left_out, has_link ? netdev_rate_gbps(netdev, sysroot) : std::nullopt};
}

}  // namespace

std::optional<double> netdev_rate_gbps(const std::string& netdev, const Path& sysroot) {
  // Drivers have many ways to say that they do not know.
  const long mbps = parse_number<long>(netdev_text(netdev, sysroot, "speed")).value_or(0);
  if (mbps <= 0 || mbps == UINT16_MAX || mbps >= UINT32_MAX) return std::nullopt;
  return static_cast<double>(mbps) / 1000;
}

bool is_overlay(const std::string& netdev, const Path& sysroot) {
  if (netdev.empty()) return false;
  const auto stack = netdev_stack(netdev, sysroot);
  return std::any_of(stack.begin(), stack.end(), [&](const std::string& layer) { return is_tunnel(layer, sysroot); });
}

std::string base_netdev(const std::string& netdev, const Path& sysroot) {
  return netdev.empty() ? netdev : netdev_stack(netdev, sysroot).back();
}

std::optional<Bond> read_bond(const std::string& netdev, const std::optional<PciFunction>& pci, const Path& sysroot) {
  const auto members = split(netdev_text(netdev, sysroot, "bonding/slaves"), " ");
  if (members.empty()) return std::nullopt;
  const std::string mode = netdev_text(netdev, sysroot, "bonding/mode");  // "802.3ad 4"
  Bond bond{netdev, mode.substr(0, mode.find(' '))};
  for (const std::string& member : members) {
    if (pci && !shares_rdma_device(member, *pci, sysroot)) return std::nullopt;
    bond.members.push_back(read_bond_member(member, bond, sysroot));
  }
  return bond;
}

bool backs_synthetic_netdev(const std::string& netdev, const Path& sysroot) {
  const auto driver = link_target(netdev_folder(netdev, sysroot) / "master/device/driver");
  return driver && driver->filename() == "hv_netvsc";
}

std::optional<std::string> describe_lost_members(const Bond& bond) {
  std::vector<std::string> lost;
  for (const BondMember& member : bond.members) {
    if (!member.up) lost.push_back(member.netdev);
  }
  if (lost.empty()) return std::nullopt;
  return fmt::format("{} has lost {}", bond.netdev, join(lost, " and "));
}

}  // namespace rdma_probe::node
