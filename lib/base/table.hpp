#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rdma_probe {
inline namespace base {

inline constexpr std::size_t screen_columns = 120;

enum class Align : bool { left, right };

struct Column {
  std::string heading;
  Align align = Align::right;
};

// Raw text for the terminal and for HTML. A column without any content is not shown.
struct Table {
  std::string title;
  std::vector<Column> columns;
  std::vector<std::vector<std::string>> rows;  // a short row is empty at its end

  std::vector<std::size_t> columns_in_use() const;
};

// Characters rather than bytes.
std::size_t text_width(std::string_view text);
// Aligned and safe for a terminal, after an empty line. Nothing at all for a table without rows.
std::string table_text(const Table& table);
// Safe for a terminal and folded between words, with the later lines indented as far as `prefix` reaches.
std::string paragraph_text(std::string_view prefix, std::string_view text);

}  // namespace base
}  // namespace rdma_probe
