#include "coordinator/nic_places.hpp"

#include <arpa/inet.h>
#include <endian.h>
#include <fmt/format.h>

#include <array>
#include <set>

#include "base/hostlist.hpp"

namespace rdma_probe::coordinator {
namespace {

// The lower half of an InfiniBand port's first GID.
std::optional<std::uint64_t> port_guid(const Nic& nic) {
  std::array<std::uint64_t, 2> gid{};
  if (nic.kind != NicKind::infiniband || nic.addresses.empty()) return std::nullopt;
  if (inet_pton(AF_INET6, nic.addresses.front().text.c_str(), gid.data()) != 1) return std::nullopt;
  return be64toh(gid[1]);
}

std::optional<cabling::NicPlace> find_place(const cabling::FabricMap& map, const std::string& node, const Nic& nic) {
  if (map.has_guids()) {
    const std::optional<std::uint64_t> guid = port_guid(nic);
    return guid ? map.find_by_guid(*guid) : std::nullopt;
  }
  // An Ethernet switch's records know the interface, and not the RDMA device on it.
  const std::optional<cabling::NicPlace> place = map.find_by_name(node, nic.name, nic.port);
  return place || nic.netdev.empty() ? place : map.find_by_name(node, nic.netdev, 1);
}

}  // namespace

std::optional<std::string> place_nics(const cabling::FabricMap& map, std::vector<Inventory>& nodes) {
  std::set<std::string> mapped_devices;
  for (Inventory& node : nodes) {
    for (InventoryNic& entry : node.nics) {
      std::optional<cabling::NicPlace> place = find_place(map, node.name, entry.nic);
      if (!place) continue;
      entry.switch_port =
          SwitchPort{std::move(place->switches), place->switch_port, std::move(place->switch_port_name)};
      mapped_devices.insert(entry.nic.name);
    }
  }
  if (mapped_devices.empty()) return "The fabric map has none of these NICs: it is of another fabric, or out of date.";
  // A device that the map has on no node is on another network.
  std::vector<std::string> lacking;
  for (const Inventory& node : nodes) {
    const auto is_lacking = [&](const InventoryNic& entry) {
      return !entry.switch_port && entry.nic.active() && mapped_devices.contains(entry.nic.name);
    };
    if (std::any_of(node.nics.begin(), node.nics.end(), is_lacking)) lacking.push_back(node.name);
  }
  if (lacking.empty()) return std::nullopt;
  return fmt::format("The fabric map lacks NICs of {}, so it may be out of date: save it again.",
                     fold_hostlist(lacking));
}

}  // namespace rdma_probe::coordinator
