#include "report/html/heat_cell.hpp"

#include <fmt/format.h>

#include "report/html/markup.hpp"

namespace rdma_probe::report {

std::string_view HeatCell::style() const {
  if (!figure) return failure.empty() ? "" : "failed";
  return style_of(shade);
}

std::string HeatCell::html(const FigureUnit& unit, std::string_view tooltip_text) const {
  const bool fault = blame > Blame::doubt;
  const char* sign = fault ? "✕ " : blame == Blame::doubt ? "? " : matched ? "★ " : "";
  return fmt::format("<td class=\"{}{}\"{}>{}{}</td>", style(),
                     fault     ? " fault"
                     : matched ? " matched"
                               : "",
                     tooltip_text.empty() ? "" : " title=\"" + escape_html(tooltip_text) + '"', sign,
                     figure            ? unit.text(*figure)
                     : failure.empty() ? "·"
                                       : std::string(failure));
}

}  // namespace rdma_probe::report
