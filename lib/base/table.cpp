#include "base/table.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace rdma_probe {
inline namespace base {

std::vector<std::size_t> Table::columns_in_use() const {
  std::vector<std::size_t> used;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const auto has_content = [i](const auto& row) { return i < row.size() && !row[i].empty(); };
    if (std::any_of(rows.begin(), rows.end(), has_content)) used.push_back(i);
  }
  return used;
}

std::size_t text_width(std::string_view text) {
  return std::count_if(text.begin(), text.end(), [](char c) { return (c & 0xC0) != 0x80; });
}

std::string table_text(const Table& table) {
  if (table.rows.empty()) return "";
  std::vector<std::string> lines(table.rows.size() + 1);
  for (const std::size_t column : table.columns_in_use()) {
    std::vector<std::string> cells{printable(table.columns[column].heading)};
    for (const auto& row : table.rows) cells.push_back(column < row.size() ? printable(row[column]) : "");
    std::size_t width = 0;
    for (const std::string& cell : cells) width = std::max(width, text_width(cell));
    for (std::size_t i = 0; i < cells.size(); ++i) {
      const std::string padding(width - text_width(cells[i]), ' ');
      lines[i] += (table.columns[column].align == Align::left ? cells[i] + padding : padding + cells[i]) + "  ";
    }
  }
  std::string text = "\n" + (table.title.empty() ? "" : paragraph_text("", table.title));
  for (const std::string& line : lines) text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  return text;
}

std::string paragraph_text(std::string_view prefix, std::string_view text) {
  std::string folded(prefix);
  std::size_t width = 0;
  for (const std::string& word : split(printable(text), " ")) {
    if (width > 0 && prefix.size() + width + 1 + text_width(word) > screen_columns) {
      folded += "\n" + std::string(prefix.size(), ' ');
      width = 0;
    }
    folded += width > 0 ? " " + word : word;
    width += text_width(word) + (width > 0 ? 1 : 0);
  }
  return folded + "\n";
}

}  // namespace base
}  // namespace rdma_probe
