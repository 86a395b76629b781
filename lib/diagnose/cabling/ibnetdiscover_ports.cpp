// `ibnetdiscover --ports` gives each port a line: its node's type, its LID, number, GUID and rate, and then the other
// end of its cable if it has one.
//   SW    19  1 0x2c5eab0300b87b40 4x NDR - CA    29  1 0xe09d7303007a4bd8 ( 'leaf1' - 'gpu01 mlx5_0' )
//   SW    19  2 0x2c5eab0300b87b40 4x SDR                                    'leaf1'
// It has no models and no node GUIDs, so each port of an adapter is a node of its own here.

#include <algorithm>
#include <unordered_map>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cabling/discovery.hpp"
#include "cabling/formats.hpp"
#include "cabling/map_lines.hpp"

namespace rdma_probe::cabling {
namespace {

struct CableEnd {
  NodeType type = NodeType::adapter;
  int port = 0;
  std::string_view id;
  std::uint64_t guid = 0;
};

std::optional<CableEnd> take_cable_end(std::string_view& rest) {
  const std::string_view type = take_word(rest);
  if ((type != "SW" && type != "CA" && type != "RT") || !parse_number<int>(take_word(rest))) return std::nullopt;
  const int port = parse_number<int>(take_word(rest)).value_or(0);
  const std::string_view id = take_word(rest);
  const auto guid = parse_hex(id);
  if (!guid || port < 1 || port > max_discovered_port) return std::nullopt;
  return CableEnd{type == "SW"   ? NodeType::switch_chip
                  : type == "CA" ? NodeType::adapter
                                 : NodeType::router,
                  port, id, *guid};
}

// The first of "( 'own' - 'peer' )".
std::optional<std::string_view> own_description(std::string_view both) {
  const std::size_t open = both.find('\'');
  const std::size_t close = both.find("' - '", open + 1);
  if (close == std::string_view::npos || both.find("' )", close + 1) == std::string_view::npos) return std::nullopt;
  return both.substr(open + 1, close - open - 1);
}

class PortsReader {
 public:
  explicit PortsReader(std::string_view origin) : found_(origin) {}

  std::optional<Wiring> read(std::string_view text) {
    while (!text.empty()) {
      ++line_;
      read_logged_line(take_line(text), [this](std::string_view rest) { return read_line(rest); });
    }
    if (last_.id.empty()) return std::nullopt;
    Wiring wiring = found_.connect(MapFormat::ibnetdiscover_ports, line_);
    if (stops_within_a_switch()) {
      found_.refuse(line_, fmt::format("the map is cut short after port {} of {}", last_.port, excerpt(last_.id)));
    }
    return wiring;
  }

 private:
  bool read_line(std::string_view line) {
    std::string_view rest = line;
    const auto own = take_cable_end(rest);
    if (!own) return false;
    std::string rate(take_word(rest));
    rate += take_word(rest);
    rest = skip_blanks(rest);
    if (own->type == NodeType::switch_chip) switch_ports_[own->id].push_back(own->port);
    last_ = *own;
    if (rest.starts_with('\'') && rest.rfind('\'') > 0) return true;
    const auto peer = take_word(rest) == "-" ? take_cable_end(rest) : std::nullopt;
    const auto description = own_description(rest);
    if (!peer || !description) found_.refuse_broken(line_, line);
    const auto known = found_.find_node(own->id);
    const std::size_t node =
        known ? *known
              : found_.add_node(
                    {.type = own->type, .id = own->id, .description = *description, .guid = own->guid, .line = line_});
    found_.add_port(node, {own->port, own->guid, peer->id, peer->port, peer->guid, parse_link_rate(rate), line_});
    return true;
  }

  // The host that ran the tool comes last, after its switch, whose ports count down to 1. A cut there may take both
  // ends of that host's cable. A list that was sorted, or lacks the idle ports, does not show this.
  bool stops_within_a_switch() const {
    if (last_.type != NodeType::switch_chip || last_.port == 1) return false;
    return std::all_of(switch_ports_.begin(), switch_ports_.end(), [&](const auto& listed) {
      const auto& [id, ports] = listed;
      const int lowest = id == last_.id ? last_.port : 1;
      return ports.back() == lowest && std::ssize(ports) == ports.front() - lowest + 1;
    });
  }

  Discovery found_;
  std::size_t line_ = 0;
  CableEnd last_;
  std::unordered_map<std::string_view, std::vector<int>> switch_ports_;  // in the order of their lines
};

}  // namespace

std::optional<Wiring> parse_ibnetdiscover_ports(std::string_view text, std::string_view origin) {
  return PortsReader(origin).read(text);
}

}  // namespace rdma_probe::cabling
