#pragma once

#include <string>
#include <vector>

namespace rdma_probe::report {

struct Tick {
  double value = 0;
  std::string label;
};

// Maps values to positions in a picture. Its range is widened to round values.
class Axis {
 public:
  static Axis from_zero(double greatest, double start, double end);
  static Axis logarithmic(double least, double greatest, double start, double end);
  static Axis of_sizes(double least_bytes, double greatest_bytes, double start, double end);

  double position(double value) const;
  // Grid lines from one side of the picture to the other, with their labels.
  std::string across_svg(double top, double bottom) const;
  std::string upwards_svg(double left, double right) const;

 private:
  Axis(std::vector<Tick> ticks, bool is_logarithmic, double start, double end)
      : ticks_(std::move(ticks)), logarithmic_(is_logarithmic), start_(start), end_(end) {}

  std::vector<Tick> ticks_;  // at least two
  bool logarithmic_;
  double start_;
  double end_;
};

}  // namespace rdma_probe::report
