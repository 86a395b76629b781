#include "report/html/markup.hpp"

#include <fmt/format.h>

#include <array>

#include "base/text.hpp"
#include "report/html/style.hpp"

namespace rdma_probe::report {

std::string escape_html(std::string_view text) {
  constexpr std::array entities{"&amp;", "&lt;", "&gt;", "&quot;", "&#39;"};
  std::string html;
  for (const char c : printable(text)) {
    const std::size_t special = std::string_view("&<>\"'").find(c);
    special == std::string_view::npos ? html += c : html += entities[special];
  }
  return html;
}

std::string text_element(std::string_view tag, std::string_view text) {
  return fmt::format("<{0}>{1}</{0}>", tag, escape_html(text));
}

std::string prose_html(std::string_view text) {
  std::string html;
  for (;;) {
    const std::size_t open = text.find('`');
    const std::size_t close = open == std::string_view::npos ? open : text.find('`', open + 1);
    if (close == std::string_view::npos) return html + escape_html(text);
    html += escape_html(text.substr(0, open)) + text_element("code", text.substr(open + 1, close - open - 1));
    text.remove_prefix(close + 1);
  }
}

std::string list_html(std::string_view tag, const std::vector<std::string>& texts) {
  std::string items;
  for (const std::string& text : texts) items += "<li>" + prose_html(text) + "</li>";
  return items.empty() ? "" : fmt::format("<{0}>{1}</{0}>\n", tag, items);
}

std::string section_html(std::string_view id, std::string_view heading_text, const std::string& html) {
  return html.empty()
             ? ""
             : fmt::format("<section id=\"{}\">{}\n{}</section>\n", id, text_element("h2", heading_text), html);
}

std::string folded_html(std::string_view summary_text, const std::string& html) {
  return html.empty() ? "" : "<details>" + text_element("summary", summary_text) + html + "</details>\n";
}

std::string table_html(const Table& table) {
  if (table.rows.empty()) return "";
  const std::vector<std::size_t> columns = table.columns_in_use();
  const auto cell = [&](std::string_view tag, std::size_t column, std::string_view text) {
    const bool left = table.columns[column].align == Align::left;
    return fmt::format("<{0}{1}>{2}</{0}>", tag, left ? " class=\"text\"" : "", escape_html(text));
  };
  std::string html = "<div class=\"scroll\"><table>" + text_element("caption", table.title) + "<thead><tr>";
  for (const std::size_t column : columns) html += cell("th", column, table.columns[column].heading);
  html += "</tr></thead><tbody>\n";
  for (const auto& row : table.rows) {
    html += "<tr>";
    for (const std::size_t column : columns) html += cell("td", column, column < row.size() ? row[column] : "");
    html += "</tr>\n";
  }
  return html + "</tbody></table></div>\n";
}

std::string facts_html(std::string_view caption_text, const Facts& facts) {
  std::string rows;
  for (const auto& [name, value] : facts) {
    if (!value.empty()) rows += "<tr>" + text_element("th", name) + text_element("td", value) + "</tr>";
  }
  if (rows.empty()) return "";
  return "<table class=\"facts\">" + (caption_text.empty() ? "" : text_element("caption", caption_text)) + rows +
         "</table>\n";
}

std::string heat_table_html(std::string_view caption_text, const std::string& headings_html,
                            const std::string& rows_html) {
  return fmt::format(R"(<div class="scroll"><table class="heat">{})"
                     R"(<thead><tr><th></th>{}</tr></thead><tbody>{}</tbody></table></div>)",
                     caption_text.empty() ? "" : text_element("caption", caption_text), headings_html, rows_html);
}

std::string svg_figure_html(std::string_view caption_text, std::size_t width, std::size_t height,
                            const std::string& html) {
  // Its labels could not be read at a smaller size, so a narrow screen scrolls it.
  const std::size_t least_width = width * 3 / 4;
  return fmt::format(
      R"(<figure><figcaption>{0}</figcaption><div class="scroll"><svg role="img" aria-label="{0}" )"
      R"(width="{1}" height="{2}" viewBox="0 0 {1} {2}" style="min-width:{4}px">{3}</svg></div></figure>)",
      escape_html(caption_text), width, height, html, least_width);
}

std::string page_html(std::string_view title_text, const std::string& html) {
  return "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
         "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
         "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n" +
         text_element("title", title_text) + fmt::format("\n<style>{}</style></head><body>\n", page_style) + html +
         "\n</body></html>\n";
}

std::string side_by_side_html(const std::string& html) {
  return html.empty() ? "" : "<div class=\"row\">" + html + "</div>\n";
}

}  // namespace rdma_probe::report
