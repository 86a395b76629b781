#include "node/gid_table.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "node/addresses.hpp"
#include "node/netdevs.hpp"

namespace rdma_probe::node {
namespace {

constexpr int telling_gap_slots = 16;
constexpr int most_gid_slots = 65536;

const NicAddress* find_address(const std::vector<NicAddress>& addresses, const NicAddress& wanted) {
  const auto found = std::find_if(addresses.begin(), addresses.end(), [&](const NicAddress& address) {
    return address.text == wanted.text && address.netdev == wanted.netdev;
  });
  return found == addresses.end() ? nullptr : &*found;
}

// The interfaces that have GIDs so far, and the VLANs, bonds and macvlans on top of them.
std::set<std::string> interfaces_of_port(const std::vector<NicAddress>& gids, const Path& sysroot) {
  std::set<std::string> names;
  std::vector<std::string> waiting;
  waiting.reserve(gids.size());
  for (const NicAddress& gid : gids) waiting.push_back(gid.netdev);
  while (!waiting.empty()) {
    const std::string name = std::move(waiting.back());
    waiting.pop_back();
    if (!names.insert(name).second) continue;
    for (const std::string& entry : list_folder(sysroot / "sys/class/net" / name)) {
      if (entry.starts_with("upper_")) waiting.push_back(entry.substr(6));
    }
  }
  return names;
}

bool table_is_complete(const std::vector<NicAddress>& gids, const Nic& nic, const PortSource& source) {
  if (gids.empty()) return !nic.active();
  if (!source.live_interfaces) {
    return source.hurried && (!nic.active() || !std::all_of(gids.begin(), gids.end(), is_link_local));
  }
  for (const std::string& name : interfaces_of_port(gids, source.sysroot)) {
    const auto interface = source.live_interfaces->find(name);
    if (interface == source.live_interfaces->end()) return false;
    for (const NicAddress& address : interface->second.addresses) {
      if (!is_link_local(address) && find_address(gids, address) == nullptr) return false;
    }
  }
  return true;
}

// False for a slot of another network namespace, whose type cannot be read.
bool read_roce_attributes(const SysfsFolder& port, const std::string& slot, const PortSource& source, NicAddress& gid) {
  const auto type = port.text("gid_attrs/types/" + slot);
  // Kernels from before RoCE v2 have no types at all.
  if (!type && (errno != ENOENT || port.child("gid_attrs/types"))) return false;
  if (type && type->empty()) return false;
  gid.type = type && type->ends_with("v2") ? AddressType::roce_v2 : AddressType::roce_v1;
  gid.netdev = port.text("gid_attrs/ndevs/" + slot).value_or("");
  if (!source.live_interfaces) return true;
  const auto interface = source.live_interfaces->find(gid.netdev);
  if (interface == source.live_interfaces->end()) return true;
  if (const NicAddress* ip = find_address(interface->second.addresses, gid)) gid.prefix_length = ip->prefix_length;
  return true;
}

void mark_overlays(std::vector<NicAddress>& gids, const Path& sysroot) {
  std::map<std::string, bool> overlays;
  for (NicAddress& gid : gids) {
    const auto [entry, added] = overlays.try_emplace(gid.netdev);
    if (added) entry->second = is_overlay(gid.netdev, sysroot);
    gid.overlay = entry->second;
  }
}

// A copy of sysfs may lack the files of empty slots, so there the table ends only after the last one that it has.
int last_copied_slot(const SysfsFolder& port) {
  const auto names = list_folder(port.path() / "gids");
  return names.empty() ? 0 : parse_number<int>(names.back()).value_or(0);
}

}  // namespace

std::optional<NicAddress> parse_gid(const std::string& gid, int index, NicKind kind) {
  NicAddress address{.type = kind == NicKind::efa    ? AddressType::efa
                             : kind == NicKind::roce ? AddressType::roce_v1
                                                     : AddressType::infiniband,
                     .gid_index = index};
  in6_addr bytes{};
  if (inet_pton(AF_INET6, gid.c_str(), &bytes) != 1) return address;
  const bool no_suffix = bytes.s6_addr32[2] == 0 && bytes.s6_addr32[3] == 0;
  if (no_suffix && (kind != NicKind::roce || IN6_IS_ADDR_UNSPECIFIED(&bytes) || IN6_IS_ADDR_LINKLOCAL(&bytes))) {
    return std::nullopt;
  }
  std::array<char, INET6_ADDRSTRLEN> text{};
  const bool ipv4 = IN6_IS_ADDR_V4MAPPED(&bytes);
  inet_ntop(ipv4 ? AF_INET : AF_INET6, &bytes.s6_addr[ipv4 ? 12 : 0], text.data(), text.size());
  address.text = text.data();
  if (address.type == AddressType::infiniband) address.prefix_length = 64;
  return address;
}

std::vector<NicAddress> read_gid_table(const SysfsFolder& port, const Nic& nic, const PortSource& source) {
  const bool roce = nic.kind == NicKind::roce;
  std::vector<NicAddress> gids;
  std::optional<int> last_slot;
  int gap = 0;
  for (int index = 0; index < most_gid_slots; ++index) {
    const std::string slot = std::to_string(index);
    const auto text = port.text("gids/" + slot);
    if (!text && errno == ENOENT) {
      if (!last_slot) last_slot = source.live_interfaces || !roce ? 0 : last_copied_slot(port);
      if (index >= *last_slot) break;
    }
    auto gid = text && !text->empty() ? parse_gid(*text, index, nic.kind) : std::nullopt;
    if (gid && gid->text.empty()) port.reject("gids/" + slot, *text);
    if (gid && !gid->text.empty() && (!roce || read_roce_attributes(port, slot, source, *gid))) {
      gids.push_back(std::move(*gid));
      gap = 0;
    } else if (!roce || (++gap == telling_gap_slots && table_is_complete(gids, nic, source))) {
      break;
    }
  }
  mark_overlays(gids, source.sysroot);
  return gids;
}

}  // namespace rdma_probe::node
