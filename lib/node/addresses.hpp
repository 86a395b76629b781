#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/nic.hpp"

namespace rdma_probe::node {

struct AddressWishes {
  std::optional<int> gid_index;      // only this slot, on NICs that have a GID table; by default the job's own
  std::vector<std::string> netdevs;  // only addresses of these interfaces, on NICs that go by IP address
};

// Indexes into each end's `addresses`.
struct AddressPair {
  std::uint32_t server = 0;
  std::uint32_t client = 0;
  bool same_subnet = false;  // never for link-local addresses, which all look alike; always for EFA
};

// An index into `nic.addresses`: link-local last, tunnels next to last, RoCE v2 before v1, IPv4 before IPv6, then the
// lowest.
std::optional<std::uint32_t> best_address(const Nic& nic, const AddressWishes& wishes = {});
// The best two addresses of one type and family. A shared subnet is preferred, but not needed. Where no prefix length
// is known, /24 and /64 are assumed.
std::optional<AddressPair> choose_addresses(const Nic& server, const Nic& client, const AddressWishes& wishes = {});

bool is_link_local(const NicAddress& address);
// Whether the IP address `other` lies within the prefix of `own`.
bool same_network(const NicAddress& own, const std::string& other);
// `range` is such as "192.0.2.0/24". Absent where it is not a range of the address's family.
std::optional<bool> is_in_range(const NicAddress& address, std::string_view range);
// Behind InfiniBand routers, a second GID holds the LID by which other subnets reach the port. 0 for any other.
std::uint16_t routable_lid(const NicAddress& address);
// "192.0.2.0/24"; empty for a link-local address of an Ethernet port, and for EFA.
std::string subnet_of(const NicAddress& address);
// Why best_address gives nothing, with the remedy.
std::string explain_no_address(const Nic& nic, const AddressWishes& wishes = {});
// Why choose_addresses gives nothing, with the remedy.
std::string explain_no_address_pair(const Nic& server, const Nic& client, const AddressWishes& wishes = {});

}  // namespace rdma_probe::node
