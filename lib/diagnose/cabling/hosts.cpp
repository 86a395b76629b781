#include "cabling/hosts.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/text.hpp"
#include "cabling/votes.hpp"

namespace rdma_probe::cabling {
namespace {

constexpr std::size_t max_host_links = 64;

void describe_host(Host& host) {
  std::sort(host.links.begin(), host.links.end(), [](const HostLink* a, const HostLink* b) {
    if (a->device != b->device) return natural_less(a->device, b->device);
    return std::pair(a->port, a->leaf) < std::pair(b->port, b->leaf);
  });
  std::map<std::uint32_t, int> models;
  for (const HostLink* link : host.links) {
    host.labels.push_back(link->device.empty() ? "" : link->label());
    host.leaves.push_back(link->leaf);
    host.fastest_mbps = std::max(host.fastest_mbps, link->rate.mbps());
    ++models[link->model];
  }
  host.model = commonest(models);
}

void name_families(std::vector<Host>& hosts) {
  std::unordered_map<std::string, int> sizes;
  for (Host& host : hosts) {
    host.family = to_lower(host.name) + '#';
    std::erase_if(host.family, [](char c) { return c >= '0' && c <= '9'; });
    ++sizes[host.family];
  }
  const std::size_t alone = std::count_if(sizes.begin(), sizes.end(), [](const auto& it) { return it.second == 1; });
  if (2 * alone <= hosts.size()) return;
  for (Host& host : hosts) host.family.clear();
}

}  // namespace

std::vector<Host> find_hosts(const Wiring& wiring) {
  std::vector<Host> hosts;
  std::unordered_map<std::string, std::size_t> by_name;
  for (const HostLink& link : wiring.host_links) {
    if (link.node.empty()) continue;
    const auto [known, is_new] = by_name.try_emplace(to_lower(link.node), hosts.size());
    if (is_new) hosts.push_back({link.node});
    hosts[known->second].links.push_back(&link);
  }
  std::erase_if(hosts, [](const Host& host) { return host.links.size() > max_host_links; });
  std::sort(hosts.begin(), hosts.end(), [](const Host& a, const Host& b) { return natural_less(a.name, b.name); });
  for (Host& host : hosts) describe_host(host);
  name_families(hosts);
  return hosts;
}

}  // namespace rdma_probe::cabling
