#pragma once

#include <span>
#include <string>
#include <string_view>

#include "report/figures.hpp"

namespace rdma_probe::report {

// The unit in which people see a column or a picture of figures: the largest that its greatest figure fills.
// Figures are given in the units that a report stores.
class FigureUnit {
 public:
  static FigureUnit of_bandwidth(double greatest_gbps);
  static FigureUnit of_message_rate(double greatest_mpps);
  // For what figure_of() gives.
  static FigureUnit of_test(Test test, double greatest);
  static FigureUnit of_series(const RunRecord& report, const FigureSeries& series);
  static FigureUnit of_series(const HostPair& pair, const FigureSeries& series);

  // "Mb/s", "kmsg/s", "median us".
  std::string_view name() const { return names_[step_]; }
  double scaled(double figure) const;
  // "38.26", under a heading that has the name.
  std::string text(double figure) const;
  // "38.26 Mb/s".
  std::string text_with_name(double figure) const;
  // For a sentence, without trailing zeros.
  std::string short_text_with_name(double figure) const;

 private:
  FigureUnit(std::span<const std::string_view> names, double greatest);

  std::span<const std::string_view> names_;  // the stored unit, then each a thousandth of the one before
  std::size_t step_ = 0;
};

// For a sentence: "190 Gb/s", "38.26 Mb/s".
std::string rate_text(double gbps);

}  // namespace rdma_probe::report
