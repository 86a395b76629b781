#pragma once

#include <optional>
#include <string_view>

#include "cabling/wiring.hpp"

// The readers behind parse_wiring. Each gives nothing for a text that is not in its format.

namespace rdma_probe::cabling {

std::optional<Wiring> parse_csv_map(std::string_view text, std::string_view origin);
std::optional<Wiring> parse_ibnetdiscover(std::string_view text, std::string_view origin);
std::optional<Wiring> parse_ibnetdiscover_ports(std::string_view text, std::string_view origin);

}  // namespace rdma_probe::cabling
