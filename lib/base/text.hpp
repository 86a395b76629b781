#pragma once

#include <charconv>
#include <cmath>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace rdma_probe {
inline namespace base {

std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);
std::string to_upper(std::string_view text);
// The trimmed, non-empty pieces between any of the separators.
std::vector<std::string> split(std::string_view text, std::string_view separators);
std::string join(const std::vector<std::string>& pieces, std::string_view separator);
// Orders runs of digits by value: mlx5_2 before mlx5_10.
bool natural_less(std::string_view left, std::string_view right);
// Safe for a terminal or a log line: control characters and invalid UTF-8 become \xNN.
std::string printable(std::string_view text);
// One word for a POSIX shell, quoted only if it needs to be.
std::string shell_quote(std::string_view word);
// Words as a shell would split them, with quotes and backslashes but no expansion.
std::vector<std::string> split_shell_words(std::string_view line);
inline std::optional<std::string> unless_empty(const std::string& text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

std::string random_hex(std::size_t byte_count);
// A variable that is set and not empty.
std::optional<std::string> environment_value(const char* name);

// The whole text as a number that fits T.
template <class T>
std::optional<T> parse_number(std::string_view text, [[maybe_unused]] int base = 10) {
  T value{};
  const char* end = text.data() + text.size();
  std::from_chars_result parsed{};
  if constexpr (std::is_integral_v<T>) {
    parsed = std::from_chars(text.data(), end, value, base);
  } else {
    parsed = std::from_chars(text.data(), end, value);
    if (!std::isfinite(value)) return std::nullopt;
  }
  if (parsed.ec != std::errc{} || parsed.ptr != end) return std::nullopt;
  return value;
}

}  // namespace base
}  // namespace rdma_probe
