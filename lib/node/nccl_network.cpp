#include "node/nccl_network.hpp"

#include <netdb.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "node/addresses.hpp"
#include "node/interfaces.hpp"
#include "node/patience.hpp"

namespace rdma_probe::node {
namespace {

// [^][=]NAME[:PORT],... where a name is a prefix unless the list has `=`. Blanks are part of a name.
bool interface_list_allows(std::string_view list, std::string_view interface) {
  constexpr std::size_t most_names = 16;
  const bool excludes = list.starts_with('^');
  if (excludes) list.remove_prefix(1);
  const bool exact = list.starts_with('=');
  if (exact) list.remove_prefix(1);
  std::size_t names = 0;
  bool matches = false;
  for (; !list.empty() && names < most_names; list.remove_prefix(std::min(list.find(','), list.size() - 1) + 1)) {
    const std::string_view name = list.substr(0, list.find_first_of(",:"));
    if (name.empty()) continue;
    ++names;
    matches = matches || (exact ? interface == name : interface.starts_with(name));
  }
  return (names == 0 || matches) != excludes;
}

// NCCL takes a list of one character for none.
const NcclSetting* interface_list(const NcclSettings& settings, std::string_view name) {
  const NcclSetting* setting = settings.find(name);
  return setting != nullptr && setting->value.size() > 1 ? setting : nullptr;
}

// Of "HOST:PORT" or "[ADDRESS%INTERFACE]:PORT". Empty where the name has no address, or its server does not answer.
std::string address_of_root(const std::string& root) {
  if (root.starts_with('[')) return root.substr(1, root.find_first_of("%]") - 1);
  const auto look_up = [host = root.substr(0, root.find(':'))] {
    const addrinfo wish{.ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    std::array<char, NI_MAXHOST> text{};
    if (getaddrinfo(host.c_str(), nullptr, &wish, &found) != 0) return std::string();
    getnameinfo(found->ai_addr, found->ai_addrlen, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
    freeaddrinfo(found);
    return std::string(text.data());
  };
  return run_with_patience<std::string>({look_up}, 2s).front().value_or("");
}

bool leads_to_root(const LabelledAddress& own, const std::string& root, const std::string& root_address) {
  if (!same_network(own.address, root_address)) return false;
  const bool has_scope = own.address.text.starts_with("fe80:");
  return !has_scope || root.find("%" + own.address.netdev + "]") != std::string::npos;
}

bool is_usable(const LabelledAddress& own, const NcclSetting* family) {
  const bool ipv6 = own.address.text.find(':') != std::string::npos;
  return own.running && own.address.text != "::1" &&
         (family == nullptr || family->value != (ipv6 ? "AF_INET" : "AF_INET6"));
}

}  // namespace

Bootstrap choose_bootstrap(const NcclSettings& settings) {
  const std::vector<LabelledAddress> all = list_live_addresses();
  Bootstrap chosen;
  const auto take_first = [&](const auto& fits) {
    const auto found = std::find_if(all.begin(), all.end(), fits);
    if (found != all.end()) chosen.interface = found->label, chosen.address = found->address.text;
    return found != all.end();
  };
  if (const NcclSetting* root = settings.find("NCCL_COMM_ID")) {
    chosen.setting = *root;
    const std::string root_address = address_of_root(root->value);
    take_first([&](const LabelledAddress& own) { return leads_to_root(own, root->value, root_address); });
    return chosen;
  }
  const NcclSetting* family = settings.find("NCCL_SOCKET_FAMILY");
  const NcclSetting* named = interface_list(settings, "NCCL_SOCKET_IFNAME");
  if (named != nullptr || family != nullptr) chosen.setting = named != nullptr ? *named : *family;
  using Lists = std::vector<std::string_view>;
  for (const std::string_view list :
       named != nullptr ? Lists{named->value} : Lists{"ib", "^docker,lo,virbr", "docker", "lo", "virbr"}) {
    if (take_first([&](const auto& own) { return is_usable(own, family) && interface_list_allows(list, own.label); }))
      break;
  }
  return chosen;
}

std::optional<NcclSetting> setting_against_rdma(const NcclSettings& settings, const std::vector<InventoryNic>& nics) {
  const auto any_active = [&](const auto& holds) {
    return std::any_of(nics.begin(), nics.end(), [&](const InventoryNic& entry) {
      return entry.nic.is_rdma() && entry.nic.active() && !entry.nic.management_only && holds(entry.nic);
    });
  };
  if (!any_active([](const Nic&) { return true; })) return std::nullopt;
  const NcclSetting* network = settings.find("NCCL_NET");
  const std::string network_name = network != nullptr ? to_lower(network->value) : "ib";
  if (network_name == "socket") return *network;
  // Another network is a plugin's, with settings of its own. EFA has no other way.
  if (!network_name.starts_with("ib")) return std::nullopt;
  if (any_active([](const Nic& nic) { return nic.kind == NicKind::efa; })) {
    const NcclSetting* plugin = settings.find("NCCL_NET_PLUGIN");
    return plugin != nullptr && to_lower(plugin->value) == "none" ? std::optional(*plugin) : std::nullopt;
  }
  if (settings.number("NCCL_IB_DISABLE", INT_MAX) > 0) return *settings.find("NCCL_IB_DISABLE");
  if (any_active([&](const Nic& nic) { return settings.uses(nic) != false; })) return std::nullopt;
  return *settings.find("NCCL_IB_HCA");
}

void follow_socket_settings(const NcclSettings& settings, Inventory& inventory) {
  // With TCPX and TCPXO, the last names only the interface on which NCCL starts.
  for (const char* name : {"NCCL_GPUDIRECTTCPX_SOCKET_IFNAME", "NCCL_FASTRAK_IFNAME", "NCCL_SOCKET_IFNAME"}) {
    const NcclSetting* list = interface_list(settings, name);
    if (list == nullptr) continue;
    const auto is_used = [&](const InventoryNic& entry) {
      return !entry.nic.is_rdma() && interface_list_allows(list->value, entry.nic.name);
    };
    // A list that leaves no interface is reported, and the node's links are still worth testing.
    if (std::none_of(inventory.nics.begin(), inventory.nics.end(), is_used)) return;
    for (InventoryNic& entry : inventory.nics) {
      if (!entry.nic.is_rdma()) entry.used_by_job = is_used(entry);
    }
    return inventory.nccl_settings.push_back(*list);
  }
}

}  // namespace rdma_probe::node
