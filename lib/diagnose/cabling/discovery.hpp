#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "cabling/wiring.hpp"

// What ibnetdiscover saw, in either of its forms. Both list every cable from each of its ends, which is how a map that
// was cut short is known, and why the other lines of a terminal's log can safely be passed over.

namespace rdma_probe::cabling {

inline constexpr int max_discovered_port = 255;

enum class NodeType { switch_chip, adapter, router };

struct DiscoveredPort {
  int number = 0;
  std::uint64_t guid = 0;
  std::string_view peer;
  int peer_port = 0;
  std::uint64_t peer_guid = 0;
  LinkRate rate;
  std::size_t line = 0;
};

struct DiscoveredNode {
  NodeType type = NodeType::adapter;
  std::string_view id;
  std::string_view description;
  std::uint64_t guid = 0;
  std::uint32_t model = 0;
  int port_count = 0;
  std::size_t line = 0;
  std::vector<DiscoveredPort> ports;  // those with a cable
};

// It points into the map's text.
class Discovery {
 public:
  explicit Discovery(std::string_view origin) : origin_(origin) {}

  const std::vector<DiscoveredNode>& nodes() const { return nodes_; }
  std::optional<std::size_t> find_node(std::string_view id) const;
  // Gives its index.
  std::size_t add_node(DiscoveredNode node);
  void add_port(std::size_t node, const DiscoveredPort& port);

  // Refuses a map in which a cable lacks its other end.
  Wiring connect(MapFormat format, std::size_t last_line) const;
  // The node's index and the port at the other end of a cable, with the same refusal.
  std::pair<std::size_t, const DiscoveredPort&> other_end(const DiscoveredNode& node, const DiscoveredPort& port,
                                                          std::size_t last_line) const;

  [[noreturn]] void refuse(std::size_t line, std::string_view problem) const;
  [[noreturn]] void refuse_broken(std::size_t line, std::string_view text) const;

 private:
  std::string_view origin_;
  std::vector<DiscoveredNode> nodes_;
  std::unordered_map<std::string_view, std::size_t> by_id_;
};

}  // namespace rdma_probe::cabling
