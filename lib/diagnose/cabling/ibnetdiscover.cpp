// ibnetdiscover lists each node, and under it each cabled port with the node and the port at the other end:
//   Switch  65 "S-2c5eab0300b87b40"  # "leaf1" enhanced port 0 lid 73 lmc 0
//   [1]  "H-e09d7303007a4bd8"[1](e09d7303007a4bd8)  # "gpu01 mlx5_0" lid 647 4xNDR
// Some terminals drop the tabs, so nothing here needs a blank where ibnetdiscover prints one.

#include <array>
#include <utility>

#include "base/text.hpp"
#include "cabling/discovery.hpp"
#include "cabling/formats.hpp"
#include "cabling/map_lines.hpp"

namespace rdma_probe::cabling {
namespace {

// Removes "<open>text<close>" from the front, with the blanks around it, and gives the text.
std::optional<std::string_view> take_enclosed(std::string_view& rest, char open, char close) {
  rest = skip_blanks(rest);
  const std::size_t end = rest.starts_with(open) ? rest.find(close, 1) : std::string_view::npos;
  if (end == std::string_view::npos) return std::nullopt;
  const std::string_view inside = rest.substr(1, end - 1);
  rest = skip_blanks(rest.substr(end + 1));
  return inside;
}

// "[3]", then a chassis's "[ext 5]" and the port's "(guid)" where there are such.
bool take_port(std::string_view& rest, int& number, std::uint64_t& guid) {
  number = parse_number<int>(take_enclosed(rest, '[', ']').value_or("")).value_or(0);
  if (rest.starts_with("[ext ")) take_enclosed(rest, '[', ']');
  const auto given = rest.starts_with('(') ? parse_hex(take_enclosed(rest, '(', ')').value_or("")) : 0;
  guid = given.value_or(0);
  return given && number >= 1 && number <= max_discovered_port;
}

// Such as "4xNDR", or "4x???" for a speed that is newer than the tool. It follows the description, which may itself
// hold quotes and words like a rate.
std::string_view rate_in_comment(std::string_view comment) {
  constexpr std::size_t shortest = 5;
  comment.remove_prefix(comment.rfind('"') + 1);
  while (!comment.empty()) {
    const std::string_view word = take_word(comment);
    if (word.size() >= shortest && (word.starts_with("??") || parse_link_lanes(word) > 0)) return word;
  }
  return {};
}

std::optional<NodeType> take_node_type(std::string_view& rest) {
  constexpr auto types = std::to_array<std::pair<std::string_view, NodeType>>({{"Switch", NodeType::switch_chip},
                                                                               {"Ca", NodeType::adapter},
                                                                               {"Hca", NodeType::adapter},
                                                                               {"Rt", NodeType::router}});
  for (const auto& [name, type] : types) {
    if (!rest.starts_with(name)) continue;
    rest.remove_prefix(name.size());
    return type;
  }
  return std::nullopt;
}

class DumpReader {
 public:
  explicit DumpReader(std::string_view origin) : found_(origin) {}

  std::optional<Wiring> read(std::string_view text) {
    while (!text.empty()) {
      ++line_;
      const std::string_view line = take_line(text);
      const bool follows_unfinished = !unfinished_.empty() && last_map_line_ + 1 == line_;
      if (read_logged_line(line, [this](std::string_view rest) { return read_line(rest); })) {
        if (!wrapped_.second.empty()) found_.refuse_broken(wrapped_.first, wrapped_.second);
        last_map_line_ = line_;
      } else if (follows_unfinished && !trim(line).empty() && !line.starts_with('#')) {
        wrapped_ = {last_map_line_, unfinished_};
      }
    }
    if (found_.nodes().empty() && !heading_is_open_) return std::nullopt;
    if (heading_is_open_ || last_rate_is_cut()) found_.refuse(line_, "the map is cut short here");
    return found_.connect(MapFormat::ibnetdiscover, line_);
  }

 private:
  bool read_line(std::string_view line) {
    return line.starts_with('[') ? read_port(line) : read_node(line) || read_heading(line);
  }

  // The lines before a node's own, such as "devid=0x1021" and "caguid=0xe09d7303007a4bd8".
  bool read_heading(std::string_view line) {
    const std::string_view key = line.substr(0, line.substr(0, sizeof "switchguid").find('='));
    const bool is_guid = key == "switchguid" || key == "caguid" || key == "rtguid" || key == "hcaguid";
    if (key == line || (!is_guid && key != "devid")) return false;
    line.remove_prefix(key.size() + 1);
    const auto value = parse_hex(trim(line.substr(0, line.find_first_of("(#"))));
    if (!value) return false;
    if (is_guid) next_.guid = *value;
    if (!is_guid) next_.model = static_cast<std::uint32_t>(*value);
    heading_is_open_ = true;
    unfinished_ = {};
    return true;
  }

  bool read_node(std::string_view line) {
    std::string_view rest = line;
    const auto type = take_node_type(rest);
    if (!type) return false;
    const std::string_view count = rest.substr(0, rest.find('"'));
    rest.remove_prefix(count.size());
    const auto port_count = parse_number<int>(trim(count));
    const auto id = take_enclosed(rest, '"', '"');
    if (!port_count || !id) return false;
    DiscoveredNode node = std::exchange(next_, {});
    node.type = *type;
    node.id = *id;
    node.port_count = *port_count;
    node.line = line_;
    const auto guid_in_id = id->size() == 18 && (*id)[1] == '-' ? parse_hex(id->substr(2)) : std::nullopt;
    node.guid = guid_in_id.value_or(node.guid);
    const std::size_t open = rest.find('"');
    const std::size_t close = rest.rfind('"');
    // ibsim's own files have names in place of GUIDs, and no descriptions.
    node.description = open < close ? rest.substr(open + 1, close - open - 1) : guid_in_id ? "" : *id;
    found_.add_node(std::move(node));
    heading_is_open_ = false;
    unfinished_ = guid_in_id && open == close ? line : "";
    return true;
  }

  bool read_port(std::string_view line) {
    DiscoveredPort port{.line = line_};
    std::string_view rest = line;
    if (found_.nodes().empty() || !take_port(rest, port.number, port.guid) || !rest.starts_with('"')) return false;
    if (heading_is_open_) found_.refuse(line_, "the line of this port's switch or adapter is cut short or missing");
    const auto peer = take_enclosed(rest, '"', '"');
    if (!peer || !take_port(rest, port.peer_port, port.peer_guid)) found_.refuse_broken(line_, line);
    port.peer = *peer;
    const std::string_view rate = rate_in_comment(rest);
    port.rate = parse_link_rate(rate);
    found_.add_port(found_.nodes().size() - 1, port);
    unfinished_ = rate.empty() ? line : "";
    return true;
  }

  // Whether the last line lacks the rate that the other end of its cable has.
  bool last_rate_is_cut() const {
    const DiscoveredNode& node = found_.nodes().back();
    return !unfinished_.empty() && !node.ports.empty() &&
           found_.other_end(node, node.ports.back(), line_).second.rate.mbps() > 0;
  }

  Discovery found_;
  std::size_t line_ = 0;
  DiscoveredNode next_;
  bool heading_is_open_ = false;
  // The oldest releases print no rates, so a line without its end is only refused if the next line may hold that end.
  std::size_t last_map_line_ = 0;
  std::string_view unfinished_;
  std::pair<std::size_t, std::string_view> wrapped_;
};

}  // namespace

std::optional<Wiring> parse_ibnetdiscover(std::string_view text, std::string_view origin) {
  return DumpReader(origin).read(text);
}

}  // namespace rdma_probe::cabling
