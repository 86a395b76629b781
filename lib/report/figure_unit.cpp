#include "report/figure_unit.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "report/wording.hpp"

namespace rdma_probe::report {
namespace {

constexpr std::array<std::string_view, 4> bandwidth_units{"Gb/s", "Mb/s", "kb/s", "b/s"};
constexpr std::array<std::string_view, 3> message_rate_units{"Mmsg/s", "kmsg/s", "msg/s"};
constexpr std::array<std::string_view, 1> latency_units{"median us"};

double figure_in(const Trial& trial, const FigureSeries& series) {
  return belongs_to(trial, series) ? figure_of(trial).value_or(0) : 0;
}

}  // namespace

FigureUnit::FigureUnit(std::span<const std::string_view> names, double greatest) : names_(names) {
  // From here four digits round to 1.000.
  constexpr double least_filling = 0.99995;
  while (greatest > 0 && scaled(greatest) < least_filling && step_ + 1 < names_.size()) ++step_;
}

FigureUnit FigureUnit::of_bandwidth(double greatest_gbps) { return {bandwidth_units, greatest_gbps}; }

FigureUnit FigureUnit::of_message_rate(double greatest_mpps) { return {message_rate_units, greatest_mpps}; }

FigureUnit FigureUnit::of_test(Test test, double greatest) {
  return is_latency(test) ? FigureUnit(latency_units, greatest) : of_bandwidth(greatest);
}

FigureUnit FigureUnit::of_series(const RunRecord& report, const FigureSeries& series) {
  double greatest = 0;
  for (const Trial& trial : report.trials) greatest = std::max(greatest, figure_in(trial, series));
  return of_test(series.test, greatest);
}

FigureUnit FigureUnit::of_series(const HostPair& pair, const FigureSeries& series) {
  double greatest = 0;
  for (const Trial* trial : pair.trials) greatest = std::max(greatest, figure_in(*trial, series));
  return of_test(series.test, greatest);
}

double FigureUnit::scaled(double figure) const { return figure * std::array{1.0, 1e3, 1e6, 1e9}[step_]; }

std::string FigureUnit::text(double figure) const { return figure_text(scaled(figure)); }

std::string FigureUnit::text_with_name(double figure) const {
  return fmt::format("{} {}", figure_text(scaled(figure)), name());
}

std::string FigureUnit::short_text_with_name(double figure) const {
  return fmt::format("{} {}", short_figure_text(scaled(figure)), name());
}

std::string rate_text(double gbps) { return FigureUnit::of_bandwidth(gbps).short_text_with_name(gbps); }

}  // namespace rdma_probe::report
