#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "report/figure_unit.hpp"

namespace rdma_probe::report {

struct HeatCell {
  std::optional<double> figure;
  std::string_view failure;  // shown where there is no figure
  double merit = 1;          // against the yardstick: 0.5 is half the bandwidth, or twice the latency
  Blame blame = Blame::none;
  bool matched = false;

  // A class of the style sheet, or empty where nothing was measured.
  std::string_view shade() const;
  std::string html(const FigureUnit& unit, std::string_view tooltip_text) const;
};

// `yardstick_text` completes "Speed against ...".
std::string heat_key_html(std::string_view yardstick_text, bool with_matching);

}  // namespace rdma_probe::report
