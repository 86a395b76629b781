#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/table.hpp"

// Parameters named `text` are escaped here; those named `html` are markup already.
namespace rdma_probe::report {

// Safe between tags and in a quoted attribute.
std::string escape_html(std::string_view text);
std::string text_element(std::string_view tag, std::string_view text);
// What stands between backticks is set as code.
std::string prose_html(std::string_view text);
std::string list_html(std::string_view tag, const std::vector<std::string>& texts);
// These give nothing where there is no content.
std::string section_html(std::string_view id, std::string_view heading_text, const std::string& html);
std::string folded_html(std::string_view summary_text, const std::string& html);
std::string table_html(const Table& table);
// Names and their values. Those without a value are left out.
using Facts = std::vector<std::pair<std::string, std::string>>;
std::string facts_html(std::string_view caption_text, const Facts& facts);

std::string heat_table_html(std::string_view caption_text, const std::string& headings_html,
                            const std::string& rows_html);
std::string svg_figure_html(std::string_view caption_text, std::size_t width, std::size_t height,
                            const std::string& html);
// A whole document, which loads nothing and runs no script.
std::string page_html(std::string_view title_text, const std::string& html);
// A row of tables or figures that wraps on a narrow screen.
std::string side_by_side_html(const std::string& html);

}  // namespace rdma_probe::report
