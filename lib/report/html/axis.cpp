#include "report/html/axis.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/units.hpp"

namespace rdma_probe::report {
namespace {

// A report may hold any number, and the loops below must end.
double plausible(double value) { return std::clamp(value, 1e-6, 1e12); }

Tick number_tick(double value) { return {value, fmt::format("{:.9g}", value)}; }

// 1, 2, 5, 10, 20, ... for steps 0, 1, 2, 3, 4, ...
double round_value(int step) {
  const int decade = static_cast<int>(std::floor(step / 3.0));
  return std::array{1.0, 2.0, 5.0}[step - 3 * decade] * std::pow(10.0, decade);
}

int first_step_reaching(double value) {
  int step = 3 * static_cast<int>(std::floor(std::log10(value)));
  while (round_value(step) < value) ++step;
  return step;
}

}  // namespace

Axis Axis::from_zero(double greatest, double start, double end) {
  const double spacing = round_value(first_step_reaching(plausible(greatest) / 6));
  std::vector<Tick> ticks{number_tick(0)};
  while (ticks.back().value < plausible(greatest)) ticks.push_back(number_tick(spacing * ticks.size()));
  return {std::move(ticks), false, start, end};
}

Axis Axis::logarithmic(double least, double greatest, double start, double end) {
  const int last = first_step_reaching(plausible(std::max(least, greatest)));
  int step = first_step_reaching(plausible(least)) - 1;
  const int stride = last - step > 9 ? 3 : 1;
  while (step % stride != 0) --step;
  std::vector<Tick> ticks;
  for (; step < last + stride; step += stride) ticks.push_back(number_tick(round_value(step)));
  return {std::move(ticks), true, start, end};
}

Axis Axis::of_sizes(double least_bytes, double greatest_bytes, double start, double end) {
  const int first = static_cast<int>(std::floor(std::log2(plausible(std::max(least_bytes, 1.0)))));
  const int last = std::max(first + 1, static_cast<int>(std::ceil(std::log2(plausible(greatest_bytes)))));
  const int stride = (last - first + 7) / 8;
  std::vector<Tick> ticks;
  for (int power = first; power < last + stride; power += stride) {
    ticks.push_back({std::exp2(power), format_size(std::uint64_t{1} << power)});
  }
  return {std::move(ticks), true, start, end};
}

double Axis::position(double value) const {
  const double low = ticks_.front().value;
  const double high = ticks_.back().value;
  const double shown = std::clamp(value, low, high);
  const double share = logarithmic_ ? std::log(shown / low) / std::log(high / low) : (shown - low) / (high - low);
  return std::round((start_ + share * (end_ - start_)) * 10) / 10;
}

std::string Axis::across_svg(double top, double bottom) const {
  std::string svg;
  for (const Tick& tick : ticks_) {
    svg += fmt::format(R"(<path class="grid" d="M{0} {1}V{2}"/><text x="{0}" y="{3}" text-anchor="middle">{4}</text>)",
                       position(tick.value), top, bottom, bottom + 16, tick.label);
  }
  return svg;
}

std::string Axis::upwards_svg(double left, double right) const {
  std::string svg;
  for (const Tick& tick : ticks_) {
    svg +=
        fmt::format(R"(<path class="grid" d="M{1} {0}H{2}"/><text x="{3}" y="{0}" dy="4" text-anchor="end">{4}</text>)",
                    position(tick.value), left, right, left - 6, tick.label);
  }
  return svg;
}

}  // namespace rdma_probe::report
