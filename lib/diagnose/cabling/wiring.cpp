#include "cabling/wiring.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cabling/formats.hpp"
#include "cabling/map_lines.hpp"

namespace rdma_probe::cabling {
namespace {

constexpr std::string_view no_break_space = "\xC2\xA0";

// Text pasted from a web page or a mail brings no-break spaces.
std::string with_plain_spaces(std::string_view text) {
  std::string plain;
  for (std::size_t at = text.find(no_break_space); at != std::string_view::npos; at = text.find(no_break_space)) {
    plain.append(text.substr(0, at)) += ' ';
    text.remove_prefix(at + no_break_space.size());
  }
  return plain.append(text);
}

[[noreturn]] void refuse_foreign(std::string_view text, std::string_view origin) {
  std::size_t number = 0;
  std::string_view line;
  const auto says_nothing = [&] { return line.empty() || line.starts_with('#'); };
  for (; !text.empty() && says_nothing(); ++number) line = trim(take_line(text));
  const std::string problem =
      says_nothing() ? "the file ends without a switch or an adapter"
                     : fmt::format("'{}' does not begin a fabric map, and no later line does", excerpt(line));
  throw UsageError(
      "{}: line {}: {}; a fabric map is the output of `ibnetdiscover` or `ibnetdiscover --ports`, or CSV with the "
      "columns node, device, switch, port",
      origin, std::max<std::size_t>(number, 1), problem);
}

}  // namespace

std::string HostLink::label() const { return port == 1 ? device : fmt::format("{}:{}", device, port); }

std::string HostLink::switch_port_label() const {
  return switch_port_name.empty() ? std::to_string(switch_port) : switch_port_name;
}

Wiring parse_wiring(std::string_view text, std::string_view origin) {
  const std::string plain = text.find(no_break_space) == std::string_view::npos ? "" : with_plain_spaces(text);
  if (!plain.empty()) text = plain;
  for (const auto parse : {parse_csv_map, parse_ibnetdiscover, parse_ibnetdiscover_ports}) {
    if (auto wiring = parse(text, origin)) return std::move(*wiring);
  }
  refuse_foreign(text, origin);
}

Wiring read_wiring(const Path& path) { return parse_wiring(read_text_file(path, max_map_bytes), path.string()); }

}  // namespace rdma_probe::cabling
