#include "cabling/wiring.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cabling/formats.hpp"

namespace rdma_probe::cabling {

std::string HostLink::label() const { return port == 1 ? device : fmt::format("{}:{}", device, port); }

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

std::string excerpt(std::string_view line) {
  constexpr std::size_t max_bytes = 60;
  std::string shown(line.substr(0, max_bytes));
  std::replace(shown.begin(), shown.end(), '\t', ' ');
  return printable(shown) + (line.size() > max_bytes ? "..." : "");
}

Wiring parse_wiring(std::string_view text, std::string_view origin) {
  if (auto wiring = parse_csv_map(text, origin)) return std::move(*wiring);
  return parse_ibnetdiscover(text, origin);
}

Wiring read_wiring(const Path& path) { return parse_wiring(read_text_file(path, max_map_bytes), path.string()); }

}  // namespace rdma_probe::cabling
