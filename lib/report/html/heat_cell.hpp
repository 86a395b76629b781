#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "report/figure_unit.hpp"
#include "report/html/shading.hpp"

namespace rdma_probe::report {

struct HeatCell {
  std::optional<double> figure;
  std::string_view failure;  // shown where there is no figure
  Shade shade = Shade::usual;
  Blame blame = Blame::none;
  bool matched = false;

  // A class of the style sheet, or empty where nothing was measured.
  std::string_view style() const;
  std::string html(const FigureUnit& unit, std::string_view tooltip_text) const;
};

}  // namespace rdma_probe::report
