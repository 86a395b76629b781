#include "report/html/heat_cell.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "report/html/markup.hpp"

namespace rdma_probe::report {
namespace {

struct Shade {
  double least_merit;
  std::string_view style;
  std::string_view label;
};

constexpr std::array<Shade, 6> shades{{{0.95, "s0", "95% or more"},
                                       {0.90, "s1", "90%"},
                                       {0.80, "s2", "80%"},
                                       {0.65, "s3", "65%"},
                                       {0.50, "s4", "50%"},
                                       {0.00, "s5", "less"}}};

}  // namespace

std::string_view HeatCell::shade() const {
  if (!figure) return failure.empty() ? "" : "failed";
  return std::find_if(shades.begin(), shades.end() - 1,
                      [this](const Shade& shade) { return merit >= shade.least_merit; })
      ->style;
}

std::string HeatCell::html(const FigureUnit& unit, std::string_view tooltip_text) const {
  const bool fault = blame > Blame::doubt;
  const char* sign = fault ? "✕ " : blame == Blame::doubt ? "? " : matched ? "★ " : "";
  return fmt::format("<td class=\"{}{}\"{}>{}{}</td>", shade(),
                     fault     ? " fault"
                     : matched ? " matched"
                               : "",
                     tooltip_text.empty() ? "" : " title=\"" + escape_html(tooltip_text) + '"', sign,
                     figure            ? unit.text(*figure)
                     : failure.empty() ? "·"
                                       : std::string(failure));
}

std::string heat_key_html(std::string_view yardstick_text, bool with_matching) {
  std::string html = "<p class=\"key\">Speed against " + escape_html(yardstick_text) + ": ";
  for (const Shade& shade : shades) html += fmt::format("<span class=\"{}\">{}</span>", shade.style, shade.label);
  html += " <span class=\"failed\">failed</span> <span>· not measured</span> ";
  return html + (with_matching ? "<span class=\"matched\">★ best matching</span></p>\n"
                               : "<span class=\"fault\">✕ named in a finding</span> <span>? in a warning</span></p>\n");
}

}  // namespace rdma_probe::report
