#include "base/units.hpp"

#include <array>
#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"

namespace rdma_probe {
inline namespace base {
namespace {

struct Quantity {
  std::optional<double> number;
  std::string unit;
};

Quantity split_quantity(std::string_view text) {
  text = trim(text);
  const std::size_t unit_at = std::min(text.find_first_not_of("0123456789."), text.size());
  return {parse_number<double>(text.substr(0, unit_at)), to_lower(trim(text.substr(unit_at)))};
}

std::optional<double> bytes_per_unit(std::string_view unit) {
  if (unit.empty() || unit == "b") return 1;
  const std::size_t power = std::string_view("kmgt").find(unit[0]);
  const std::string_view rest = unit.substr(1);
  if (power == std::string_view::npos || !(rest.empty() || rest == "b" || rest == "ib")) return std::nullopt;
  return std::ldexp(1, 10 * static_cast<int>(power + 1));
}

}  // namespace

std::uint64_t parse_size_bytes(std::string_view text) {
  const auto [number, unit] = split_quantity(text);
  const auto scale = bytes_per_unit(unit);
  const double bytes = number && scale ? *number * *scale : -1;
  if (bytes < 0 || bytes > 0x1p52 || (scale == 1 && bytes != std::floor(bytes))) {
    throw UsageError("'{}' is not a size; write bytes, or a number with K, M, G or T, such as 64K", printable(text));
  }
  return static_cast<std::uint64_t>(bytes);
}

Duration parse_duration(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, double>, 7> units{
      {{"", 1}, {"us", 1e-6}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}}};
  constexpr double year_s = 365.0 * 24 * 3600;
  const auto [number, unit] = split_quantity(text);
  for (const auto& [name, seconds] : units) {
    if (number && unit == name && *number * seconds <= year_s) return from_seconds(*number * seconds);
  }
  throw UsageError("'{}' is not a duration; write seconds, or a number with ms, s, m or h, such as 200ms",
                   printable(text));
}

std::string format_size(std::uint64_t bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB"};
  std::size_t unit = 0;
  for (; bytes != 0 && bytes % 1024 == 0 && unit + 1 < units.size(); ++unit) bytes /= 1024;
  return fmt::format("{} {}", bytes, units[unit]);
}

std::string format_duration(Duration duration) {
  const double seconds = to_seconds(duration);
  if (seconds >= 100) return fmt::format("{:.0f} s", seconds);
  return seconds < 0.9995 ? fmt::format("{:.3g} ms", seconds * 1e3) : fmt::format("{:.3g} s", seconds);
}

}  // namespace base
}  // namespace rdma_probe
