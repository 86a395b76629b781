#pragma once

#include "model/timeline.hpp"
#include "timeline/flow_track.hpp"

namespace rdma_probe::timeline {

// Many rates against time, in memory that does not grow with the time: when the bins are full, they double in width.
class RateBins {
 public:
  explicit RateBins(std::size_t line_count);

  void add(std::size_t line, Slot first, std::span<const float> gbps);
  // Appends a copy of `named` for each unbroken stretch of the line.
  void append_series(std::size_t line, const RateSeries& named, std::vector<RateSeries>& series) const;

 private:
  struct Bin {
    float mean_gbps = 0;
    float min_gbps = 0;
    std::uint32_t samples = 0;

    void merge(const Bin& other);
  };
  struct Line {
    std::size_t first = 0;
    std::vector<Bin> bins;

    Bin& at(std::size_t index);
  };

  void widen();

  std::vector<Line> lines_;
  std::size_t most_bins_;
  Slot slots_per_bin_ = 1;
};

}  // namespace rdma_probe::timeline
