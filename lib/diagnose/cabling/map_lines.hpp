#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// The lines and words of a map's text.

namespace rdma_probe::cabling {

// Each of these two removes the first of its kind from `text`, and gives it bare.
std::string_view take_line(std::string_view& text);
std::string_view take_word(std::string_view& text);
std::string_view skip_blanks(std::string_view text);

std::optional<std::uint64_t> parse_hex(std::string_view text);
// Enough of a line to recognise it in a message.
std::string excerpt(std::string_view line);

// Without the codes with which a terminal colours a line, or wipes a pager's prompt from it.
std::string_view without_terminal_codes(std::string_view line);

// Offers a line of a terminal's log to `read`, which tells whether it is the map's. A log may have a margin before each
// line, such as the time or pdsh's host name, so the line is offered again without each of its first words.
template <class Read>
bool read_logged_line(std::string_view line, const Read& read) {
  constexpr int max_margin_words = 6;
  line = without_terminal_codes(line);
  for (int words = 0; words <= max_margin_words && !line.empty(); ++words) {
    // Comments, and the changes that --diff lists, are no part of the fabric.
    if (line.front() == '#' || line.front() == '<' || line.front() == '>') return false;
    if (read(line)) return true;
    take_word(line);
    line = skip_blanks(line);
  }
  return false;
}

}  // namespace rdma_probe::cabling
