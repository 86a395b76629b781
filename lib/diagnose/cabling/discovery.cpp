#include "cabling/discovery.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cabling/descriptions.hpp"
#include "cabling/map_lines.hpp"

namespace rdma_probe::cabling {
namespace {

constexpr std::size_t max_description_bytes = 255;
constexpr std::uint32_t aggregation_node_model = 0xcf09;

const DiscoveredPort* find_port(const DiscoveredNode& node, int number) {
  const auto found = std::find_if(node.ports.begin(), node.ports.end(),
                                  [&](const DiscoveredPort& port) { return port.number == number; });
  return found == node.ports.end() ? nullptr : &*found;
}

bool is_host(const DiscoveredNode& node) {
  return node.type == NodeType::adapter && node.model != aggregation_node_model &&
         node.description.find("Aggregation Node") == std::string_view::npos;
}

LinkRate slower_known(LinkRate one, LinkRate other) {
  return one.mbps() == 0 || (other.mbps() > 0 && other.mbps() < one.mbps()) ? other : one;
}

HostLink host_link(const DiscoveredNode& adapter, const DiscoveredPort& port, SwitchIndex leaf,
                   const DiscoveredPort& back) {
  // Without port GUIDs: a one-port function shares its node's, and the ports of an older card count up from it.
  const std::uint64_t implied = adapter.guid + (adapter.port_count > 1 && adapter.guid != 0 ? port.number : 0);
  const std::uint64_t given = port.guid != 0 ? port.guid : back.peer_guid;
  return {.port = port.number,
          .guid = given != 0 ? given : implied,
          .model = adapter.model,
          .description = printable(adapter.description),
          .leaf = leaf,
          .switch_port = back.number,
          .rate = slower_known(port.rate, back.rate)};
}

}  // namespace

std::optional<std::size_t> Discovery::find_node(std::string_view id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? std::nullopt : std::optional(found->second);
}

std::size_t Discovery::add_node(DiscoveredNode node) {
  const auto [known, is_new] = by_id_.try_emplace(node.id, nodes_.size());
  if (!is_new) {
    refuse(node.line, fmt::format("{} was already listed on line {}, so the file may hold two maps", excerpt(node.id),
                                  nodes_[known->second].line));
  }
  if (nodes_.size() == max_map_entries) {
    throw UsageError("{}: line {}: more than the limit of {} switches and adapters; give one subnet at a time", origin_,
                     node.line, max_map_entries);
  }
  node.description = node.description.substr(0, max_description_bytes);
  nodes_.push_back(std::move(node));
  return known->second;
}

void Discovery::add_port(std::size_t node, const DiscoveredPort& port) {
  if (const DiscoveredPort* known = find_port(nodes_[node], port.number)) {
    refuse(port.line, fmt::format("port {} of {} was already listed on line {}, so the file may hold two maps",
                                  port.number, excerpt(nodes_[node].id), known->line));
  }
  nodes_[node].ports.push_back(port);
}

std::pair<std::size_t, const DiscoveredPort&> Discovery::other_end(const DiscoveredNode& node,
                                                                   const DiscoveredPort& port,
                                                                   std::size_t last_line) const {
  const auto peer = find_node(port.peer);
  const DiscoveredPort* back = peer ? find_port(nodes_[*peer], port.peer_port) : nullptr;
  if (!peer || back == nullptr) {
    refuse(last_line, fmt::format("the map ends without port {} of {}, which line {} names, so it was cut short or a "
                                  "part is missing",
                                  port.peer_port, excerpt(port.peer), port.line));
  }
  if (back->peer != node.id || back->peer_port != port.number) {
    refuse(port.line,
           fmt::format("line {} has another cable in port {} of {}", back->line, port.peer_port, excerpt(port.peer)));
  }
  return {*peer, *back};
}

Wiring Discovery::connect(MapFormat format, std::size_t last_line) const {
  Wiring wiring{format};
  std::vector<SwitchIndex> places(nodes_.size());
  for (std::size_t at = 0; at < nodes_.size(); ++at) {
    const DiscoveredNode& node = nodes_[at];
    if (node.type != NodeType::switch_chip) continue;
    places[at] = static_cast<SwitchIndex>(wiring.switches.size());
    wiring.switches.push_back({printable(node.description), node.guid, node.model});
  }
  wiring.host_links.reserve(nodes_.size() - wiring.switches.size());
  for (std::size_t at = 0; at < nodes_.size(); ++at) {
    const DiscoveredNode& node = nodes_[at];
    for (const DiscoveredPort& port : node.ports) {
      const auto [peer, back] = other_end(node, port, last_line);
      if (nodes_[peer].type != NodeType::switch_chip) continue;
      if (is_host(node)) wiring.host_links.push_back(host_link(node, port, places[peer], back));
      if (node.type == NodeType::switch_chip && at < peer) {
        wiring.switch_links.push_back(
            {{places[at], port.number}, {places[peer], back.number}, slower_known(port.rate, back.rate)});
      }
    }
  }
  if (wiring.host_links.empty()) refuse(last_line, "the map ends without a host that is cabled to a switch");
  name_switches(wiring.switches);
  name_hosts(wiring.host_links);
  return wiring;
}

void Discovery::refuse(std::size_t line, std::string_view problem) const {
  throw UsageError("{}: line {}: {}; save the whole map again with `ibnetdiscover > FILE`", origin_, line, problem);
}

void Discovery::refuse_broken(std::size_t line, std::string_view text) const {
  refuse(line, fmt::format("'{}' is cut short, or the terminal wrapped it", excerpt(text)));
}

}  // namespace rdma_probe::cabling
