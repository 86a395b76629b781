#include "identity.hpp"

#include <arpa/inet.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "base/process.hpp"
#include "node/addresses.hpp"
#include "node/patience.hpp"
#include "node/sysfs.hpp"

namespace rdma_probe::nodeconf {
namespace {

constexpr Duration resolver_limit = 5s;

bool is_host_name(std::string_view name) {
  const auto fits = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.'; };
  return !name.empty() && name.size() < 256 && name.front() != '.' && std::all_of(name.begin(), name.end(), fits);
}

std::string full_host_name(const NodeconfRequest& request) {
  if (request.hostname) return *request.hostname;
  if (!node::is_live(request.source.sysroot)) {
    if (auto name = read_attribute(request.source.sysroot / "proc/sys/kernel/hostname")) return std::move(*name);
  }
  return kernel_host_name();
}

// Whether other nodes could reach an IP address; absent for text that is not one.
std::optional<bool> is_reachable_address(const std::string& text) {
  in6_addr address{};
  const bool ipv4 = text.find(':') == std::string::npos;
  if (inet_pton(AF_INET6, ((ipv4 ? "::ffff:" : "") + text).c_str(), &address) != 1) return std::nullopt;
  if (IN6_IS_ADDR_V4MAPPED(&address)) return address.s6_addr[12] != 127 && address.s6_addr[12] != 0;
  return !IN6_IS_ADDR_LOOPBACK(&address) && !IN6_IS_ADDR_UNSPECIFIED(&address);
}

Nic resolved_addresses(const std::string& name) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  Nic found;
  if (getaddrinfo(name.c_str(), nullptr, &hints, &first) != 0) return found;
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    std::array<char, NI_MAXHOST> text{};
    getnameinfo(entry->ai_addr, entry->ai_addrlen, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
    found.addresses.push_back({.text = text.data()});
  }
  return found;
}

std::optional<std::string> reachable_address_of(Nic nic) {
  std::erase_if(nic.addresses, [](const NicAddress& address) {
    return node::is_link_local(address) || is_reachable_address(address.text) != true;
  });
  const auto best = node::best_address(nic);
  return best ? std::optional(nic.addresses[*best].text) : std::nullopt;
}

std::string address_of_interface(const std::string& name, const node::NodeModel& model) {
  std::vector<std::string> usable;
  for (const Nic& interface : model.interfaces) {
    const auto address = reachable_address_of(interface);
    if (address && interface.name == name) return *address;
    if (address) usable.push_back(interface.name);
  }
  throw UsageError("interface '{}' has no address that other nodes could reach; {}", name,
                   usable.empty() ? "give one with --address" : "choose from " + join(usable, ", "));
}

std::string given_address(const std::string& text) {
  const auto reachable = is_reachable_address(text);
  const bool numeric = text.find_first_not_of("0123456789.") == std::string::npos;
  if (!reachable && (numeric || !is_host_name(text)))
    throw UsageError("--address '{}' is not an IP address or a host name", text);
  if (reachable == false || to_lower(text) == "localhost") {
    throw UsageError("--address {} is not one that other nodes could reach; give another, or --no-address", text);
  }
  return text;
}

}  // namespace

std::string node_name(const NodeconfRequest& request, std::vector<std::string>& notes) {
  const std::string full = full_host_name(request);
  std::string name = full.substr(0, full.find('.'));
  if (!is_host_name(full) || to_lower(name) == "default" || name == "ALL") {
    throw UsageError("'{}' cannot be a node's name; give --hostname one of letters, digits, '-' and '_'", full);
  }
  if (!request.hostname && (request.source.xml || !node::is_live(request.source.sysroot))) {
    notes.push_back(fmt::format("the node is assumed to be named {}; --hostname gives another name", name));
  }
  return name;
}

std::optional<std::string> node_address(const NodeconfRequest& request, const node::NodeModel& model,
                                        std::vector<std::string>& notes) {
  if (request.no_address) return std::nullopt;
  if (request.address) return given_address(*request.address);
  if (request.interface) return address_of_interface(*request.interface, model);
  const std::string name = full_host_name(request);
  const auto answer =
      node::run_with_patience<Nic>({[name] { return resolved_addresses(name); }}, resolver_limit).front();
  auto address = reachable_address_of(answer.value_or(Nic{}));
  if (!address) {
    notes.push_back(fmt::format("NodeAddr is left out, since {} {}; give --interface or --address", name,
                                !answer ? "did not resolve in time"
                                : answer->addresses.empty()
                                    ? "does not resolve"
                                    : "resolves only to an address that other nodes cannot reach"));
  }
  return address;
}

}  // namespace rdma_probe::nodeconf
