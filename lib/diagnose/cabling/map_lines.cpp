#include "cabling/map_lines.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace rdma_probe::cabling {
namespace {

bool is_blank(char c) { return c == ' ' || c == '\t'; }

// The length of the control sequence at the front, as in "\x1b[K" or "\x1b[1;32m", or 0.
std::size_t control_sequence_bytes(std::string_view text) {
  if (!text.starts_with("\x1b[")) return 0;
  const std::size_t last = text.find_first_not_of("0123456789;?", 2);
  return last == std::string_view::npos ? 0 : last + 1;
}

}  // namespace

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

std::string_view skip_blanks(std::string_view text) {
  return {std::find_if_not(text.begin(), text.end(), is_blank), text.end()};
}

std::string_view take_word(std::string_view& text) {
  text = skip_blanks(text);
  const std::string_view word(text.begin(), std::find_if(text.begin(), text.end(), is_blank));
  text.remove_prefix(word.size());
  return word;
}

std::optional<std::uint64_t> parse_hex(std::string_view text) {
  return parse_number<std::uint64_t>(text.substr(text.starts_with("0x") ? 2 : 0), 16);
}

std::string excerpt(std::string_view line) {
  constexpr std::size_t max_bytes = 60;
  std::string shown(line.substr(0, max_bytes));
  std::replace(shown.begin(), shown.end(), '\t', ' ');
  return printable(shown) + (line.size() > max_bytes ? "..." : "");
}

std::string_view without_terminal_codes(std::string_view line) {
  line = trim(line);
  if (line.find('\x1b') == std::string_view::npos && line.find('\b') == std::string_view::npos) return line;
  for (std::size_t last = line.rfind('\x1b'); last != std::string_view::npos; last = line.rfind('\x1b')) {
    if (last + control_sequence_bytes(line.substr(last)) != line.size()) break;
    line = trim(line.substr(0, last));
  }
  // What follows a quote is a description, and stays as it is.
  const std::size_t last = line.substr(0, line.find_first_of("\"'")).find_last_of("\x1b\b");
  if (last == std::string_view::npos) return line;
  return trim(line.substr(last + std::max<std::size_t>(control_sequence_bytes(line.substr(last)), 1)));
}

}  // namespace rdma_probe::cabling
