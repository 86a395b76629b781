#include "timeline/rate_bins.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace rdma_probe::timeline {
namespace {

// About 15 MB of a report.
constexpr std::size_t bins_in_all = std::size_t{1} << 20;

// More would only make the report longer.
double with_four_digits(double value) {
  const double scale = value > 0 ? std::pow(10, 3 - std::floor(std::log10(value))) : 1;
  return std::round(value * scale) / scale;
}

}  // namespace

RateBins::RateBins(std::size_t line_count)
    : lines_(line_count), most_bins_(std::clamp<std::size_t>(bins_in_all / (line_count + 1), 64, 1024)) {}

void RateBins::Bin::merge(const Bin& other) {
  if (other.samples == 0) return;
  min_gbps = samples == 0 ? other.min_gbps : std::min(min_gbps, other.min_gbps);
  samples += other.samples;
  mean_gbps += (other.mean_gbps - mean_gbps) * static_cast<float>(other.samples) / static_cast<float>(samples);
}

RateBins::Bin& RateBins::Line::at(std::size_t index) {
  if (bins.empty()) first = index;
  if (index < first) {
    bins.insert(bins.begin(), first - index, {});
    first = index;
  }
  if (index - first >= bins.size()) bins.resize(index - first + 1);
  return bins[index - first];
}

void RateBins::widen() {
  slots_per_bin_ *= 2;
  for (Line& line : lines_) {
    Line wider;
    for (std::size_t index = 0; index < line.bins.size(); ++index)
      wider.at((line.first + index) / 2).merge(line.bins[index]);
    line = std::move(wider);
  }
}

void RateBins::add(std::size_t line, Slot first, std::span<const float> gbps) {
  while (first + gbps.size() > most_bins_ * slots_per_bin_) widen();
  while (!gbps.empty()) {
    const std::size_t length = std::min<std::size_t>(slots_per_bin_ - first % slots_per_bin_, gbps.size());
    Bin bin{0, std::numeric_limits<float>::max(), 0};
    for (const float sample : gbps.first(length)) {
      if (sample >= 0) bin = {bin.mean_gbps + sample, std::min(bin.min_gbps, sample), bin.samples + 1};
    }
    bin.mean_gbps /= static_cast<float>(std::max(bin.samples, 1U));
    lines_[line].at(first / slots_per_bin_).merge(bin);
    first += length;
    gbps = gbps.subspan(length);
  }
}

void RateBins::append_series(std::size_t line, const RateSeries& named, std::vector<RateSeries>& series) const {
  const std::vector<Bin>& bins = lines_[line].bins;
  for (std::size_t index = 0; index < bins.size(); ++index) {
    if (bins[index].samples == 0) continue;
    if (index == 0 || bins[index - 1].samples == 0) {
      RateSeries& begun = series.emplace_back(named);
      begun.interval_s = slots_per_bin_ * sample_s;
      begun.start_s = static_cast<double>(lines_[line].first + index) * begun.interval_s;
    }
    series.back().gbps.push_back(with_four_digits(bins[index].mean_gbps));
    if (slots_per_bin_ > 1) series.back().min_gbps.push_back(with_four_digits(bins[index].min_gbps));
  }
}

}  // namespace rdma_probe::timeline
