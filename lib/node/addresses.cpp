#include "node/addresses.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "base/text.hpp"

namespace rdma_probe::node {
namespace {

struct ParsedAddress {
  std::array<std::uint8_t, 16> bytes{};
  bool valid = false;
  bool ipv4 = false;
  bool link_local = false;  // on Ethernet; every InfiniBand and EFA GID may start with fe80 and is none the worse
  int prefix_length = 0;
  std::uint16_t routable_lid = 0;  // it is taken out of `bytes`, since it is no part of the subnet's name
};

bool goes_by_ip(const NicAddress& address) {
  return address.type != AddressType::infiniband && address.type != AddressType::efa;
}

ParsedAddress parse_address(const NicAddress& address) {
  ParsedAddress parsed;
  auto& bytes = parsed.bytes;
  parsed.ipv4 = address.text.find(':') == std::string::npos;
  parsed.valid = inet_pton(parsed.ipv4 ? AF_INET : AF_INET6, address.text.c_str(), bytes.data()) == 1;
  parsed.link_local = goes_by_ip(address) && (parsed.ipv4 ? bytes[0] == 169 && bytes[1] == 254
                                                          : bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80);
  parsed.prefix_length = std::clamp(address.prefix_length.value_or(parsed.ipv4 ? 24 : 64), 0, parsed.ipv4 ? 32 : 128);
  if (address.type == AddressType::infiniband && address.gid_index > 0)
    parsed.routable_lid = std::exchange(bytes[4], 0) << 8 | std::exchange(bytes[5], 0);
  return parsed;
}

std::array<std::uint8_t, 16> masked(std::array<std::uint8_t, 16> bytes, int prefix_length) {
  const auto whole = static_cast<std::size_t>(prefix_length / 8);
  if (whole < bytes.size()) {
    bytes[whole] &= 0xff00 >> (prefix_length % 8);
    std::fill(bytes.begin() + whole + 1, bytes.end(), 0);
  }
  return bytes;
}

// Each end must see the other as a neighbour, so the longer prefix decides.
bool share_subnet(const ParsedAddress& left, const ParsedAddress& right) {
  const int length = std::max(left.prefix_length, right.prefix_length);
  return !left.link_local && masked(left.bytes, length) == masked(right.bytes, length);
}

// An option that chooses addresses overrides the job's own setting.
std::optional<int> wished_gid_index(const Nic& nic, const AddressWishes& wishes) {
  return wishes.gid_index || !wishes.netdevs.empty() ? wishes.gid_index : nic.job_gid_index;
}

bool wished(const Nic& nic, const NicAddress& address, const AddressWishes& wishes) {
  const auto gid_index = wished_gid_index(nic, wishes);
  if (gid_index && address.gid_index && address.gid_index != gid_index) return false;
  return wishes.netdevs.empty() || !goes_by_ip(address) ||
         std::find(wishes.netdevs.begin(), wishes.netdevs.end(), address.netdev) != wishes.netdevs.end();
}

// Greater is better. RoCE v1 cannot cross a router, so between subnets it is little better than link-local.
auto address_rank(AddressType type, const ParsedAddress& parsed, bool same_subnet, int overlays) {
  const bool routable = type != AddressType::roce_v1;
  return std::tuple(!parsed.link_local, -overlays, same_subnet, routable, parsed.ipv4);
}
using AddressRank = decltype(address_rank({}, {}, false, 0));

// "GID 3 (roce-v2, 192.0.2.10 on eth1)".
std::string describe_address(const NicAddress& address) {
  std::string place = address.netdev.empty() ? address.text : fmt::format("{} on {}", address.text, address.netdev);
  if (!address.gid_index) return place;
  return fmt::format("GID {} ({}, {})", *address.gid_index, name_of(address.type), place);
}

// Without `wishes`, every address is listed.
std::string list_addresses(const Nic& nic, const std::optional<AddressWishes>& wishes) {
  constexpr std::size_t most = 6;
  std::vector<std::string> items;
  for (const NicAddress& address : nic.addresses) {
    if (!wishes || wished(nic, address, *wishes)) items.push_back(describe_address(address));
  }
  if (items.size() > most) {
    items[most - 1] = fmt::format("{} more", items.size() - most + 1);
    items.resize(most);
  }
  return join(items, ", ");
}

std::string explain_empty_table(const Nic& nic) {
  if (nic.kind == NicKind::infiniband || nic.kind == NicKind::efa || nic.kind == NicKind::other) {
    return fmt::format("{} port {} has no GID; check that its driver is loaded and the port is active", nic.name,
                       nic.port);
  }
  const std::string interface = nic.netdev.empty() ? "its network interface" : nic.netdev;
  return fmt::format("{} has no {}; bring {} up and give it an IP address in the job's network namespace", nic.name,
                     nic.kind == NicKind::roce ? "GID" : "IP address", interface);
}

}  // namespace

std::optional<std::uint32_t> best_address(const Nic& nic, const AddressWishes& wishes) {
  std::optional<std::uint32_t> best;
  AddressRank best_rank;
  for (std::uint32_t i = 0; i < nic.addresses.size(); ++i) {
    const NicAddress& address = nic.addresses[i];
    if (!wished(nic, address, wishes)) continue;
    if (!goes_by_ip(address)) return i;
    const ParsedAddress parsed = parse_address(address);
    const AddressRank rank = address_rank(address.type, parsed, false, address.overlay ? 1 : 0);
    if (!parsed.valid || (best && rank <= best_rank)) continue;
    best = i;
    best_rank = rank;
  }
  return best;
}

std::optional<AddressPair> choose_addresses(const Nic& server, const Nic& client, const AddressWishes& wishes) {
  std::optional<AddressPair> best;
  AddressRank best_rank;
  for (std::uint32_t s = 0; s < server.addresses.size(); ++s) {
    const NicAddress& ours = server.addresses[s];
    if (!wished(server, ours, wishes)) continue;
    const ParsedAddress left = parse_address(ours);
    if (best && address_rank(ours.type, left, true, ours.overlay ? 1 : 0) <= best_rank) continue;
    for (std::uint32_t c = 0; c < client.addresses.size(); ++c) {
      const NicAddress& theirs = client.addresses[c];
      if (theirs.type != ours.type || !wished(client, theirs, wishes)) continue;
      const ParsedAddress right = parse_address(theirs);
      const bool same_subnet = ours.type == AddressType::efa || share_subnet(left, right);
      if (!goes_by_ip(ours)) return AddressPair{s, c, same_subnet};
      if (!left.valid || !right.valid || left.ipv4 != right.ipv4 || left.link_local != right.link_local) continue;
      const AddressRank rank =
          address_rank(ours.type, left, same_subnet, (ours.overlay ? 1 : 0) + (theirs.overlay ? 1 : 0));
      if (best && rank <= best_rank) continue;
      best = AddressPair{s, c, same_subnet};
      best_rank = rank;
    }
  }
  return best;
}

bool same_network(const NicAddress& own, const std::string& other) {
  const ParsedAddress ours = parse_address(own);
  const ParsedAddress theirs = parse_address({.text = other});
  return theirs.valid && ours.ipv4 == theirs.ipv4 &&
         masked(ours.bytes, ours.prefix_length) == masked(theirs.bytes, ours.prefix_length);
}

bool is_link_local(const NicAddress& address) { return parse_address(address).link_local; }

std::optional<bool> is_in_range(const NicAddress& address, std::string_view range) {
  const std::size_t slash = range.find('/');
  if (slash == std::string_view::npos) return std::nullopt;
  const auto length = parse_number<std::uint8_t>(range.substr(slash + 1));
  const ParsedAddress ours = parse_address(address);
  const ParsedAddress first = parse_address({.text = std::string(range.substr(0, slash))});
  if (!first.valid || first.ipv4 != ours.ipv4 || !length || *length > (ours.ipv4 ? 32 : 128)) return std::nullopt;
  return masked(ours.bytes, *length) == masked(first.bytes, *length);
}

std::uint16_t routable_lid(const NicAddress& address) { return parse_address(address).routable_lid; }

std::string subnet_of(const NicAddress& address) {
  const ParsedAddress parsed = parse_address(address);
  if (!parsed.valid || parsed.link_local || address.type == AddressType::efa) return "";
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(parsed.ipv4 ? AF_INET : AF_INET6, masked(parsed.bytes, parsed.prefix_length).data(), text.data(),
            text.size());
  return fmt::format("{}/{}", text.data(), parsed.prefix_length);
}

std::string explain_no_address(const Nic& nic, const AddressWishes& wishes) {
  if (nic.addresses.empty()) return explain_empty_table(nic);
  std::vector<std::string> asked;
  if (const auto index = wished_gid_index(nic, wishes)) {
    asked.push_back(fmt::format("at GID index {}{}", *index,
                                wishes.gid_index ? "" : ", which NCCL_IB_GID_INDEX or NCCL_IB_ADDR_RANGE leads to"));
  }
  if (!wishes.netdevs.empty()) asked.push_back("on " + join(wishes.netdevs, " or "));
  return fmt::format("{} has no address {}; it has {}; choose one of those, or leave the choice to the probe", nic.name,
                     asked.empty() ? "that is valid" : join(asked, " "), list_addresses(nic, std::nullopt));
}

std::string explain_no_address_pair(const Nic& server, const Nic& client, const AddressWishes& wishes) {
  if (!best_address(server, wishes)) return "the server's " + explain_no_address(server, wishes);
  if (!best_address(client, wishes)) return "the client's " + explain_no_address(client, wishes);
  return fmt::format(
      "the ends have no addresses of one kind: the server's {} has {}, and the client's {} has {}; give both an "
      "address of the same family, on the same kind of fabric",
      server.name, list_addresses(server, wishes), client.name, list_addresses(client, wishes));
}

}  // namespace rdma_probe::node
