// ibnetdiscover lists each node, and under it each cabled port with the node and the port at the other end:
//   Switch  65 "S-2c5eab0300b87b40"  # "leaf1" enhanced port 0 lid 73 lmc 0
//   [1]  "H-e09d7303007a4bd8"[1](e09d7303007a4bd8)  # "gpu01 mlx5_0" lid 647 4xNDR
// So every cable is there twice, which is how a dump that was cut short is known.

#include <algorithm>
#include <array>
#include <unordered_map>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cabling/descriptions.hpp"
#include "cabling/formats.hpp"

namespace rdma_probe::cabling {
namespace {

constexpr int max_dump_port = 255;
constexpr std::size_t max_description_bytes = 255;
constexpr std::uint32_t aggregation_node_model = 0xcf09;
constexpr std::string_view save_again = "save the whole map again with `ibnetdiscover > FILE`";

enum class NodeType { switch_chip, adapter, router };

struct DumpPort {
  int number = 0;
  std::uint64_t guid = 0;
  std::string_view peer;
  int peer_port = 0;
  std::uint64_t peer_guid = 0;
  LinkRate rate;
  std::size_t line = 0;
};

struct DumpNode {
  NodeType type = NodeType::adapter;
  std::string_view id;
  std::string_view description;
  std::uint64_t guid = 0;
  std::uint32_t model = 0;
  int port_count = 0;
  std::size_t line = 0;
  std::vector<DumpPort> ports;
  SwitchIndex index = 0;

  const DumpPort* find_port(int number) const {
    const auto found = std::find_if(ports.begin(), ports.end(), [&](const DumpPort& p) { return p.number == number; });
    return found == ports.end() ? nullptr : &*found;
  }
  bool is_host() const {
    return type == NodeType::adapter && model != aggregation_node_model &&
           description.find("Aggregation Node") == std::string_view::npos;
  }
};

// Removes "<open>text<close>" from the front, with the blanks around it, and gives the text.
std::optional<std::string_view> take_enclosed(std::string_view& rest, char open, char close) {
  rest = trim(rest);
  const std::size_t end = rest.starts_with(open) ? rest.find(close, 1) : std::string_view::npos;
  if (end == std::string_view::npos) return std::nullopt;
  const std::string_view inside = rest.substr(1, end - 1);
  rest = trim(rest.substr(end + 1));
  return inside;
}

std::string_view take_word(std::string_view& rest) {
  rest = trim(rest);
  const std::string_view word = rest.substr(0, rest.find_first_of(" \t"));
  rest.remove_prefix(word.size());
  return word;
}

std::optional<std::uint64_t> parse_hex(std::string_view text) {
  return parse_number<std::uint64_t>(text.substr(text.starts_with("0x") ? 2 : 0), 16);
}

// "[3]", then a chassis's "[ext 5]" and the port's "(guid)" where there are such.
bool take_port(std::string_view& rest, int& number, std::uint64_t& guid) {
  number = parse_number<int>(take_enclosed(rest, '[', ']').value_or("")).value_or(0);
  if (rest.starts_with("[ext ")) take_enclosed(rest, '[', ']');
  const auto given = rest.starts_with('(') ? parse_hex(take_enclosed(rest, '(', ')').value_or("")) : 0;
  guid = given.value_or(0);
  return given && number >= 1 && number <= max_dump_port;
}

// It follows the description, which may itself hold quotes and words like a rate.
LinkRate rate_in_comment(std::string_view comment) {
  comment.remove_prefix(comment.rfind('"') + 1);
  while (!comment.empty()) {
    if (const LinkRate rate = parse_link_rate(take_word(comment)); rate.mbps() > 0) return rate;
  }
  return {};
}

std::optional<NodeType> node_type(std::string_view word) {
  if (word == "Switch") return NodeType::switch_chip;
  if (word == "Ca" || word == "Hca") return NodeType::adapter;
  return word == "Rt" ? std::optional(NodeType::router) : std::nullopt;
}

// Comments, the headings of --grouping, and the warnings that `2>&1` mixes in.
bool says_nothing_of_cables(std::string_view line) {
  constexpr auto starts = std::to_array<std::string_view>(
      {"#", "vendid=", "sysimgguid=", "Chassis ", "Hostname: ", "Non-Chassis Nodes", "ibwarn: ", "DR path "});
  return line.empty() || line.find("; umad (") != std::string_view::npos ||
         std::any_of(starts.begin(), starts.end(), [&](std::string_view start) { return line.starts_with(start); });
}

class DumpReader {
 public:
  explicit DumpReader(std::string_view origin) : origin_(origin) {}

  Wiring read(std::string_view text) {
    const bool ends_in_a_line = !text.ends_with('\n');
    while (!text.empty()) {
      ++line_;
      read_line(trim(take_line(text)));
    }
    if (nodes_.empty()) refuse_foreign("the file ends without a switch or an adapter");
    if (heading_is_open_ || (ends_in_a_line && last_rate_is_cut())) refuse(line_, "the map is cut short here");
    return connect();
  }

 private:
  [[noreturn]] void refuse(std::size_t line, std::string_view problem) const {
    throw UsageError("{}: line {}: {}; {}", origin_, line, problem, save_again);
  }

  [[noreturn]] void refuse_foreign(std::string_view problem) const {
    throw UsageError(
        "{}: line {}: {}; a fabric map is the output of `ibnetdiscover`, without --list or --ports, or CSV with the "
        "columns node, device, switch, port",
        origin_, std::max<std::size_t>(line_, 1), problem);
  }

  void read_line(std::string_view line) {
    if (line.starts_with('[') ? read_port(line) : read_heading(line) || read_node(line)) return;
    if (says_nothing_of_cables(line)) return;
    if (nodes_.empty()) refuse_foreign(fmt::format("'{}' does not begin a fabric map", excerpt(line)));
    refuse(line_, fmt::format("'{}' is cut short, or is not from ibnetdiscover", excerpt(line)));
  }

  // The lines before a node's own, such as "devid=0x1021" and "caguid=0xe09d7303007a4bd8".
  bool read_heading(std::string_view line) {
    const std::string_view key = line.substr(0, line.find('='));
    const bool is_guid = key == "switchguid" || key == "caguid" || key == "rtguid" || key == "hcaguid";
    if (key == line || (!is_guid && key != "devid")) return false;
    line.remove_prefix(key.size() + 1);
    const auto value = parse_hex(line.substr(0, line.find_first_of("( \t#")));
    if (!value) return false;
    if (is_guid) next_.guid = *value;
    if (!is_guid) next_.model = static_cast<std::uint32_t>(*value);
    heading_is_open_ = true;
    return true;
  }

  bool read_node(std::string_view rest) {
    const auto type = node_type(take_word(rest));
    const auto port_count = parse_number<int>(take_word(rest));
    const auto id = take_enclosed(rest, '"', '"');
    if (!type || !port_count || !id) return false;
    DumpNode node = std::exchange(next_, {});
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
    node.description = node.description.substr(0, max_description_bytes);
    const auto [known, is_new] = by_id_.try_emplace(node.id, nodes_.size());
    if (!is_new) {
      refuse(line_, fmt::format("{} was already listed on line {}", excerpt(node.id), nodes_[known->second].line));
    }
    if (nodes_.size() == max_map_entries) {
      throw UsageError("{}: line {}: more than the limit of {} switches and adapters; give one subnet at a time",
                       origin_, line_, max_map_entries);
    }
    nodes_.push_back(std::move(node));
    heading_is_open_ = false;
    return true;
  }

  bool read_port(std::string_view rest) {
    DumpPort port{.line = line_};
    if (nodes_.empty() || heading_is_open_ || !take_port(rest, port.number, port.guid)) return false;
    const auto peer = take_enclosed(rest, '"', '"');
    if (!peer || !take_port(rest, port.peer_port, port.peer_guid)) return false;
    port.peer = *peer;
    port.rate = rate_in_comment(rest);
    if (nodes_.back().find_port(port.number) != nullptr) {
      refuse(line_, fmt::format("port {} of {} is listed twice", port.number, excerpt(nodes_.back().id)));
    }
    nodes_.back().ports.push_back(port);
    return true;
  }

  // Whether the last line lacks the rate that the other end of its cable has.
  bool last_rate_is_cut() const {
    if (nodes_.back().ports.empty()) return false;
    const DumpPort& port = nodes_.back().ports.back();
    return port.rate.mbps() == 0 && other_end(nodes_.back(), port).second.rate.mbps() > 0;
  }

  std::pair<const DumpNode&, const DumpPort&> other_end(const DumpNode& node, const DumpPort& port) const {
    const auto peer = by_id_.find(port.peer);
    const DumpPort* back = peer == by_id_.end() ? nullptr : nodes_[peer->second].find_port(port.peer_port);
    if (back == nullptr) {
      refuse(line_, fmt::format("the map ends without port {} of {}, which line {} names, so a part is missing",
                                port.peer_port, excerpt(port.peer), port.line));
    }
    if (back->peer != node.id || back->peer_port != port.number) {
      refuse(port.line,
             fmt::format("line {} has another cable in port {} of {}", back->line, port.peer_port, excerpt(port.peer)));
    }
    return {nodes_[peer->second], *back};
  }

  static HostLink host_link(const DumpNode& adapter, const DumpPort& port, const DumpNode& leaf, const DumpPort& back) {
    // Without port GUIDs: a one-port function shares its node's, and the ports of an older card count up from it.
    const std::uint64_t implied = adapter.guid + (adapter.port_count > 1 && adapter.guid != 0 ? port.number : 0);
    const std::uint64_t given = port.guid != 0 ? port.guid : back.peer_guid;
    return {.port = port.number,
            .guid = given != 0 ? given : implied,
            .model = adapter.model,
            .description = printable(adapter.description),
            .leaf = leaf.index,
            .switch_port = back.number,
            .rate = slower_known(port.rate, back.rate)};
  }

  static LinkRate slower_known(LinkRate one, LinkRate other) {
    return one.mbps() == 0 || (other.mbps() > 0 && other.mbps() < one.mbps()) ? other : one;
  }

  Wiring connect() {
    Wiring wiring;
    for (DumpNode& node : nodes_) {
      if (node.type != NodeType::switch_chip) continue;
      node.index = static_cast<SwitchIndex>(wiring.switches.size());
      wiring.switches.push_back({printable(node.description), node.guid, node.model});
    }
    for (const DumpNode& node : nodes_) {
      for (const DumpPort& port : node.ports) {
        const auto [peer, back] = other_end(node, port);
        if (peer.type != NodeType::switch_chip) continue;
        if (node.is_host()) wiring.host_links.push_back(host_link(node, port, peer, back));
        if (node.type == NodeType::switch_chip && node.index < peer.index) {
          wiring.switch_links.push_back(
              {{node.index, port.number}, {peer.index, back.number}, slower_known(port.rate, back.rate)});
        }
      }
    }
    if (wiring.host_links.empty()) refuse(line_, "the map ends without a host that is cabled to a switch");
    name_switches(wiring.switches);
    name_hosts(wiring.host_links);
    return wiring;
  }

  std::string_view origin_;
  std::size_t line_ = 0;
  std::vector<DumpNode> nodes_;
  std::unordered_map<std::string_view, std::size_t> by_id_;
  DumpNode next_;
  bool heading_is_open_ = false;
};

}  // namespace

Wiring parse_ibnetdiscover(std::string_view text, std::string_view origin) { return DumpReader(origin).read(text); }

}  // namespace rdma_probe::cabling
