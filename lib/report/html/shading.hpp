#pragma once

#include <string>

#include "report/yardsticks.hpp"

namespace rdma_probe::report {

// From the lightest to the darkest. Only what the judge did not clear is dark.
enum class Shade : std::uint8_t { usual, allowed, cleared, past_limit, at_fault };

// The class in the style sheet.
std::string_view style_of(Shade shade);

// Holds the figures of one series to the limits that the judge had.
class Shading {
 public:
  Shading(const RunRecord& report, const FigureSeries& series, Yardsticks::Kind kind);

  const Yardsticks& yardsticks() const { return yardsticks_; }
  Shade of_nic(NicRef nic, double figure) const;
  // Of one that gave a figure.
  Shade of_link(const Trial& trial) const;

 private:
  bool is_allowed(double figure, double least_us, double yardstick) const;
  bool is_cleared(NicRef nic) const;

  const RunRecord& report_;
  Test test_;
  Yardsticks yardsticks_;
  PerNic<std::optional<double>> least_us_;
  PerNic<std::uint8_t> at_fault_;  // for what this series measures
};

// What the shades mean. `yardstick_text` completes "Each figure is held against ...".
std::string shading_key_html(const RunRecord& report, std::string_view yardstick_text);

}  // namespace rdma_probe::report
