#pragma once

#include <optional>
#include <string_view>

#include "cabling/wiring.hpp"

// The readers behind parse_wiring.

namespace rdma_probe::cabling {

// Absent when none of the first rows is the header of a CSV map.
std::optional<Wiring> parse_csv_map(std::string_view text, std::string_view origin);
Wiring parse_ibnetdiscover(std::string_view text, std::string_view origin);

// Removes the first line from `text`, and gives it without its end.
std::string_view take_line(std::string_view& text);
// Enough of a line to recognise it in a message.
std::string excerpt(std::string_view line);

}  // namespace rdma_probe::cabling
